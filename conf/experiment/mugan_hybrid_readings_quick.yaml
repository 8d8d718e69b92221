# @package _global_
# mugan_hybrid_readings at a size that takes about a minute.
defaults:
  - mugan_hybrid_readings
  - _self_

overrides:
  env.map: range(4)
  agent.library.simulations: 1000
  agent.library.episodes: 10
