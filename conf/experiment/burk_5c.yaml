# @package _global_
# The novelty bandit in a certain and an uncertain world, with both solvers (Fig. 5C).
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.99
    agent.solver: tabular,bspline
    env.p: 0.04,0.2
    replicates: 400 # the paper has 50; more pin our own values down
