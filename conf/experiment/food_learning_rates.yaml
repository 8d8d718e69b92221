# @package _global_
# Food learning over both learning rates, with and without mixed responsivity.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform
    agent.alpha_1: range(0,1.05,0.1)
    agent.alpha_2: range(0,1.05,0.1)
    agent.heterogeneous_responsivity: true,false
    task.exact: true
