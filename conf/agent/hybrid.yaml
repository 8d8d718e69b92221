defaults:
  - habit
  - parts/search@_here_
  - _self_

name: hybrid
simulations: 5000
epsilon: 0.1
switch_back: next_cell
