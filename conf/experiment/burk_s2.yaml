# @package _global_
# Beads over cost and belief, with a smaller loss for an error (Fig. S2).
defaults:
  - burk_4b
  - _self_

overrides:
  env.r_error: -10
