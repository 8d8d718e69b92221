# @package _global_
# Beads from a certain and an uncertain urn (Fig. 4A).
defaults:
  - override /task: beads

grids:
  - agent.gamma: 0.55,0.99
    env.q: 0.75,0.54
    replicates: 2000 # the paper has 100; more pin our own values down
