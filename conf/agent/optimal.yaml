name: optimal
