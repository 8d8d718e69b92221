# @package _global_
# Food learning at the defaults: time courses, histograms and the world.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform
    task.steps: true
    replicates: 1000
