# @package _global_
# What the adaptive forager learns, and when it overharvests (Harhen and Bornstein 2023, Fig. 1).
defaults:
  - override /task: foraging
  - override /agent: adaptive

grids:
  - env: single_patch
    env.galaxy: 0,1,2
    agent.alpha: 0,1,2,5,8,10
    agent.gamma_coef: -20,-10,-1,0,1,10,20
    replicates: 100
  - env: single_patch # at the medians of the authors' fits
    env.galaxy: 0,1,2
    agent.alpha: 0,1,2,5,8,10
    agent.gamma_base: 1.12
    agent.gamma_coef: 0.17
    replicates: 100
  - env: galaxies
    agent.alpha: 0,5
    replicates: 100
