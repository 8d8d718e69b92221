# @package _global_
# Land: survival by clutter and planning budget (Mugan and MacIver 2020, Figs. 3 to 5).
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

grids:
  - agent: planner
    agent.simulations: 100,1000,5000
    env.spawn: range(5)
    replicates: 50
  - agent: habit
    env.spawn: range(5)
    replicates: 10
  - task: terrain
