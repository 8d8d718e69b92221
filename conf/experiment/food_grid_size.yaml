# @package _global_
# Food learning in ever longer worlds.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform
    env.grid_size: range(20,201,20)
    task.exact: true
