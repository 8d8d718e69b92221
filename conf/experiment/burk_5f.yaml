# @package _global_
# The bandit for several believed replacement rates (Fig. 5F).
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.99
    agent.p: 0.04,0.08,0.16
    agent.solver: tabular,bspline
    env.p: range(0.02,0.21,0.02)
    replicates: 50
