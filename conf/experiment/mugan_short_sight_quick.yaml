# @package _global_
# mugan_short_sight at a size that takes about a minute.
defaults:
  - mugan_short_sight
  - _self_

overrides:
  env.map: range(6)
  agent.simulations: 1000
  agent.library.simulations: 1000
  agent.library.episodes: 10
  replicates: 10
