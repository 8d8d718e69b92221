# @package _global_
# mugan_as_written at a size that takes about a minute.
defaults:
  - mugan_as_written
  - _self_

overrides:
  env.map: range(4)
  agent.simulations: 10,100
  replicates: 40
