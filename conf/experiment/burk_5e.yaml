# @package _global_
# The bandit for several degrees of impulsivity (Fig. 5E).
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.75,0.85,0.95,0.99
    agent.solver: tabular,bspline
    env.p: range(0.02,0.21,0.02)
    replicates: 50
