# @package _global_
# mugan_aquatic at a size that takes about a minute.
defaults:
  - mugan_aquatic
  - _self_

overrides:
  agent.simulations: 1,10,100,1000
  agent.library.simulations: 1000
  agent.library.episodes: 40
  replicates: 40
