# @package _global_
# gridworld_baselines at a size that takes about a minute.
defaults:
  - gridworld_baselines
  - _self_

overrides:
  env.map: range(4)
  agent.library.simulations: 1000
  agent.library.episodes: 10
  replicates: 10
