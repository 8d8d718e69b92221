blocks: 5
planets_per_block: 20
block_time: 360
start_time: 5.5
dig_time: 3.5
travel_time: 15.5
first_reward: 100
first_reward_sd: 5
decay:
  poor: [13, 51]
  neutral: [50, 50]
  rich: [50, 12]
