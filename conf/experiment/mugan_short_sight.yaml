# @package _global_
# Short sight on the mid-clutter maps (Mugan and MacIver 2020, Supplementary Fig. 6).
defaults:
  - override /task: gridworld
  - override /env: terrestrial

hydra:
  sweeper:
    params:
      agent.prior_visits: 1 # as in the authors' code on land
      agent.library.prior_visits: 1
      env.entropy: 0.4,0.5,0.6
      env.map: range(20)
      env.spawn: range(5)
      env.visual_range: 1,3,5,null # unlimited sight picks the maps with the most varied paths

grids:
  - agent: planner
    agent.simulations: 5000
    replicates: 50
  - agent: habit
    replicates: 10
