# The people of Le Heron et al. (2020), as in leheron_trialbytrial.csv of
# Humphries-Lab/Foraging-variability. Reward flowed continuously, so a dig is one second of it.
defaults:
  - patches
  - _self_

columns: {participant: sub, type: patch, seconds: leaveT, condition: env}
types: [1, 2, 3]
first_reward: [32.5, 45, 57.5]
depletion: exponential
rate: [0.075]
conditions: [1, 2]
condition_names: [rich, poor]
travel_time: [6]
