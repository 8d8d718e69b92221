# @package _global_
# Discounting in a certain and an uncertain world (Burk and Averbeck 2023, Fig. 2C).
defaults:
  - override /task: discounting

grids:
  - agent.gamma: 0.6,0.99
    agent.delta: 0.55,0.99
    env.delta: 0.99,0.55
    zip: [agent.delta, env.delta]
    replicates: 2000 # the paper has 10; more pin our own values down
