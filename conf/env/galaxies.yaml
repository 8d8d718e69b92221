defaults:
  - parts/space@_here_
  - _self_

name: galaxies
keep_type: 0.8
order: null
