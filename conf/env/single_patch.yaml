defaults:
  - parts/space@_here_
  - _self_

name: single_patch
galaxy: 1
