# @package _global_
# Open water: survival by visual range and planning budget (Mugan and MacIver 2020, Fig. 2).
defaults:
  - override /task: gridworld
  - override /env: aquatic

hydra:
  sweeper:
    params:
      agent.prior_visits: 10 # as in the authors' code in water
      agent.library.prior_visits: 10
      env.visual_range: 1,2,3,4,5
      env.spawn: range(20)

grids:
  - agent: planner
    agent.simulations: 1,10,100,1000,5000
    replicates: 100
  - agent: habit
    agent.library.spawns: 20
    agent.library.episodes: 100
    replicates: 10
