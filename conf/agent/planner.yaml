defaults:
  - parts/search@_here_
  - _self_

name: planner
simulations: 1000
