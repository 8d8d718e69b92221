# @package _global_
# Food learning over the chance of trying the food valued less.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform
    agent.p_switch: 0,0.01,0.05,0.1,0.2
    task.exact: true
