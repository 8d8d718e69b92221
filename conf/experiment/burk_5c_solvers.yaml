# @package _global_
# How the bandit's results depend on the exact solver's cap, and on the spline solver's basis.
defaults:
  - override /task: bandit

grids:
  - agent.gamma: 0.65,0.99
    agent.cap: 4,6,8,10,12,14,16,18,20,25,30
    env.p: 0.02,0.04,0.2
    replicates: 50
  - agent.gamma: 0.65,0.99
    agent.solver: bspline
    agent.spline.mean_bases: 4,6,8
    agent.spline.count_bases: 3,4
    env.p: 0.02,0.04,0.2
    replicates: 50
