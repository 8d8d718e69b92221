name: urn
q: 0.75
c_draw: 0.1
r_correct: 10
r_error: -12
max_draws: 20
n_trials: 100
last_tie: coin
