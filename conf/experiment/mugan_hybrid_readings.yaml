# @package _global_
# Twelve readings of the hybrid's Eq. 7 and 8, with small searches. No hybrid code was released.
defaults:
  - override /task: gridworld
  - override /env: terrestrial

hydra:
  sweeper:
    params:
      env.entropy: range(0,1,0.1)
      env.map: range(20)

grids:
  - agent: hybrid
    agent.scale: max,length,sd
    agent.border: zero,one_sided
    agent.switch_back: next_cell,paper
    agent.prior_visits: 1 # as in the authors' code on land
    agent.library.prior_visits: 1
    agent.simulations: 100
    agent.episodes: 5
    env.spawn: range(2)
    replicates: 1
  - task: terrain
