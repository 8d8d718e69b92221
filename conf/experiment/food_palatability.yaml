# @package _global_
# Food learning over the two foods' palatability.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform
    env.p_low: range(0,0.51,0.05)
    env.p_high: range(0.5,1.01,0.05)
    task.exact: true
