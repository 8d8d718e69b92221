# @package _global_
# The small effects in discounting for which the paper estimates a sample size.
defaults:
  - override /task: discounting

grids:
  - agent.gamma: 0.6,0.99
    agent.delta: 0.5,0.55,0.6,0.65,0.7
    env.delta: 0.65
    replicates: 5000
