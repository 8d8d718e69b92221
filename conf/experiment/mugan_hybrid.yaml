# @package _global_
# Switching between habit and planning by eigencentrality (Mugan and MacIver 2020, Fig. 4f, g).
defaults:
  - override /task: gridworld
  - override /env: terrestrial

hydra:
  sweeper:
    params:
      agent.prior_visits: 1 # as in the authors' code on land
      agent.library.prior_visits: 1
      env.entropy: range(0,1,0.1)
      env.map: range(20)
      env.spawn: range(5)

grids:
  - agent: hybrid
    agent.switch_back: next_cell,paper
    replicates: 1 # of 50 episodes
  - agent: planner
    agent.simulations: 5000
    replicates: 50
  - agent: habit
    replicates: 10
  - task: terrain
    env.spawn: 0
