defaults:
  - parts/search@library
  - _self_

name: habit
episodes: 50
tau_step: 0.001
library: # the planner whose surviving paths are replayed
  simulations: 5000
  episodes: 50
  spawns: 5
