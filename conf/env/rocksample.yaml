# RockSample(7,8) of Smith and Simmons (2004).
name: rocksample
size: 7
rock_x: [2, 0, 3, 6, 2, 3, 5, 1]
rock_y: [0, 1, 1, 3, 4, 4, 5, 6]
half_distance: 20
guided: true
discount: 0.95
max_steps: 100
