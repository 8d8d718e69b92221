# Your own design: give at least first_reward, depletion, rate and travel_time. See kane.yaml.
name: patches
data: null
participant: null
columns:
  participant: sub_num
  type: null
  digs: null
  seconds: null
  patch: patch
  reward: reward
  block: null
  condition: null
  factors: null
types: null
first_reward_sd: 0
rate_sd: null
conditions: null
condition_names: null
dig_time: 1
longest_stay: 200
blocks_cut_stays: false
