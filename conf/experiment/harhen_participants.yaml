# @package _global_
# Participants (env.data) against the benchmark and three fitted models (Figs. 3 to 5).
defaults:
  - override /env: participants

grids:
  - task: foraging
    agent: mvt
    env.visits: participant
  - task: foraging_fit,foraging_check
    agent: adaptive,mvt_learn,td
    task.search: converged,published
    env.visits: participant,clock
    replicates: 50
