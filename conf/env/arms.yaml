name: arms
p: 0.04
arm_probs: [0.8, 0.5, 0.3]
n_trials: 250000
