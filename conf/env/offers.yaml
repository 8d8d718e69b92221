name: offers
delta: 0.99
beta: 1
r1: null
r2: null
delays: null
n_trials: 100
