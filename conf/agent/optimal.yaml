name: optimal
may_wait: false
