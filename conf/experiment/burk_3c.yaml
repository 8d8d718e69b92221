# @package _global_
# Action values along one sequence from each of two urns (Fig. 3C). The sequences are ours.
defaults:
  - override /task: beads

grids:
  - task.exact: true
    agent.gamma: 0.55,0.99
    env.q: 0.7,0.54
    task.sequence: BOBBBOBBBOBBOBBOBBOB,OBBOBOOBBOBOBBOOBBOB
    zip: [env.q, task.sequence]
