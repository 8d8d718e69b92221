# @package _global_
# Fig. 4A under each rule for the last bead: what drawing is worth there, and how a tie is scored.
defaults:
  - override /task: beads

grids:
  - agent.gamma: 0.55,0.99
    agent.last_draw_value: null,0
    env.last_tie: coin,error
    env.q: 0.75,0.54
    replicates: 2000
  - task.exact: true
    agent.gamma: 0.55,0.99
    agent.last_draw_value: null,0
    env.last_tie: coin,error
    env.q: range(0.5,0.755,0.01)
