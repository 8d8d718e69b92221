# @package _global_
# mugan_rule_by_rule at a size that takes about a minute.
defaults:
  - mugan_rule_by_rule
  - _self_

overrides:
  env.map: range(4)
  agent.simulations: 100
  agent.library.simulations: 100
  agent.library.episodes: 10
  replicates: 10
