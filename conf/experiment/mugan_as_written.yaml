# @package _global_
# Both sweeps with the rules as the paper's text gives them, where its released code differs.
defaults:
  - override /task: gridworld

hydra:
  sweeper:
    params:
      agent: planner
      agent.prior_visits: 0
      agent.temperature: 1 # the text names a softmax, but no temperature
      agent.reuse_tree: true
      agent.tree_observation: cell

grids:
  - env: aquatic
    env.predator.pounce: true
    env.spawn_exclusion: 1
    env.visual_range: 1,2,3,4,5
    env.spawn: range(20)
    agent.simulations: 1,10,100,1000
    replicates: 100
  - env: terrestrial
    env.spawn_exclusion: 0
    env.entropy: range(0,1,0.1)
    env.map: range(20)
    env.spawn: range(5)
    agent.simulations: 100,1000
    replicates: 50
