defaults:
  - parts/arena@_here_
  - _self_

name: aquatic
visual_range: 3
