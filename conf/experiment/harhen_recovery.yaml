# @package _global_
# Fit participants (env.data), simulate the fits, and refit: parameter and model recovery.
defaults:
  - override /env: participants

grids:
  - task: foraging_fit,foraging_check,foraging_recovery
    agent: adaptive,mvt_learn,td
    replicates: 50
