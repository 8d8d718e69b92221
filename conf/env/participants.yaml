defaults:
  - galaxies
  - _self_

name: participants
data: null
participant: null
visits: participant
benchmark_decays: null
round_rewards: true
columns:
  sub_num: sub_num
  block: block
  true_planet: true_planet
  galaxy: galaxy
  stay_num: stay_num
  reward: reward
  rt_ms: rt_ms
exclude: # for raw logs
  min_catches: 2
  max_quiz_attempts: 2
  min_prt: 1.5
  max_prt_sd: 2
