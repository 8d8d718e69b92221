# @package _global_
# The novelty bandit over the replacement rate, with both solvers (Fig. 5D).
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.99
    agent.solver: tabular,bspline
    env.n_trials: 250000,5000
    env.p: range(0.02,0.21,0.02)
    replicates: 50
