# @package _global_
# mugan_as_released at a size that takes about a minute.
defaults:
  - mugan_as_released
  - _self_

overrides:
  env.map: range(4)
  agent.simulations: 10,100
  agent.library.simulations: 100
  agent.library.episodes: 10
  replicates: 10
