# @package _global_
# The bandit in sessions of 5,000 trials, which the paper suggests for people.
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.99
    agent.solver: tabular,bspline
    env.n_trials: 5000
    env.p: range(0.02,0.21,0.02)
    replicates: 1000 # the paper has 50; more pin our own values down
