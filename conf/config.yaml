# `decisionsim list` explains every parameter.
defaults:
  - task: gridworld
  - agent: null # null takes the task's first
  - env: null
  - backend: local
  - _self_

replicates: 10
seed: 0
out: null # null is runs/<experiment or task>
dry_run: false
device: cpu
timeout: null # of one replicate, such as 30s or 2h
check: null # time for computing stored rows again, such as 5m, or none
old_rows: auto # if they differ: recompute or keep

cells: null
where: null
design: grid
samples: 64
minimise: null # or maximise: the objective of design=search
precision:
  output: null
  width: null
  max: 100000
