defaults:
  - parts/arena@_here_
  - _self_

name: terrestrial
entropy: 0.5
map: 0
layout: null
visual_range: null
