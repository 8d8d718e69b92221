# @package _global_
# The adaptive forager on the participants' planets (env.data): how its uncertainty sets its discount
# (Fig. 1C and D), and the least alpha at which it forms several clusters (the threshold of Fig. 5A).
defaults:
  - override /task: foraging
  - override /agent: adaptive
  - override /env: participants

task:
  beliefs: true
env:
  visits: clock

grids:
  - agent.alpha: 2
    agent.gamma_base: 2
    agent.gamma_coef: 0,0.1,0.2,0.5,1
    replicates: 10
  - agent.alpha: 0,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1,1.25,1.5,2,3
    replicates: 40
