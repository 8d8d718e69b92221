name: td
alpha: 0.2
beta: 1
gamma: 0.9
c: 0
update: published
initial_rate: null
