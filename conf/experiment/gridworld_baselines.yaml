# @package _global_
# Baselines that the paper lacks, in the worlds of mugan_terrestrial.
defaults:
  - override /task: gridworld
  - override /env: terrestrial

hydra:
  sweeper:
    params:
      env.entropy: range(0,1,0.1)
      env.map: range(20)
      env.spawn: range(5)

grids:
  - agent: direct
    replicates: 500
  - agent: optimal
    env.entropy: 0
    replicates: 500
  - agent: pomcp
    replicates: 50
  - agent: planner
    agent.prior_visits: 1 # as in the authors' code on land
    agent.rollout: random,goal
    agent.simulations: 100,1000
    replicates: 50
  - agent: habit
    agent.library.prior_visits: 1
    env.predator.omniscient: false,true
    replicates: 10
