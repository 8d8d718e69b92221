# @package _global_
# mugan_terrestrial at a size that takes about a minute.
defaults:
  - mugan_terrestrial
  - _self_

overrides:
  env.map: range(4)
  agent.simulations: 10,100,1000
  agent.library.simulations: 1000
  agent.library.episodes: 10
  replicates: 10
