# The rats of Kane et al. (2019), as in kane_trialbytrial.csv of Humphries-Lab/Foraging-variability.
# The unit of time is one harvest.
defaults:
  - patches
  - _self_

columns: {participant: sub, type: patch, digs: leaveT, condition: env}
types: [1, 2, 3]
first_reward: [60, 90, 120]
depletion: linear
rate: [8]
conditions: [1, 2]
condition_names: [rich, poor]
travel_time: [1, 3]
