# @package _global_
# Food learning in further environments, and with three foods.
defaults:
  - override /task: food

grids:
  - env: gradient,random,uniform,reverse_gradient,switch,mixture
    env.palatability: "[0.25,0.75],[0.25,0.5,0.75]"
    replicates: 1000
