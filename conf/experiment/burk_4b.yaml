# @package _global_
# Beads over the cost of a draw and the agent's error of belief (Fig. 4B), exactly.
defaults:
  - override /task: beads

grids:
  - task.exact: true
    agent.gamma: 0.55,0.6,0.65,0.99
    agent.q: 0.55,0.6,0.65
    env.c_draw: range(0,0.31,0.02)
    q_gap: range(-0.05,0.205,0.01) # world minus belief
    env.q: ${add:${agent.q},${q_gap}}
