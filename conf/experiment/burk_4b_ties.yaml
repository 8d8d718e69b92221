# @package _global_
# Figs. 4B and S2 when drawing is worth 0 at the last bead, and a tie there is an error.
defaults:
  - burk_4b
  - _self_

overrides:
  agent.last_draw_value: 0
  env.last_tie: error
  env.r_error: -12,-10
