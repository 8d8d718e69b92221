defaults:
  - parts/sobol_search@_here_
  - _self_

_target_: decisionsim.tasks.foraging.task.ForagingCheck
