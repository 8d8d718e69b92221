# @package _global_
# mugan_hybrid at a size that takes about a minute.
defaults:
  - mugan_hybrid
  - _self_

overrides:
  env.map: range(4)
  agent.simulations: 1000
  agent.episodes: 5
  agent.library.simulations: 1000
  agent.library.episodes: 10
  replicates: 2
