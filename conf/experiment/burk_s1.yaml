# @package _global_
# Discounting over uncertainty, for milder impulsivity (Fig. S1).
defaults:
  - override /task: discounting

grids:
  - task.exact: true
    agent.gamma: 0.7,0.8,0.9,0.99
    agent.delta: 0.5,0.55,0.6,0.65,0.7,0.75,0.8,0.85,0.9,0.95,0.99
    env.delta: 0.5,0.55,0.6,0.65,0.7,0.75,0.8,0.85,0.9,0.95,0.99
