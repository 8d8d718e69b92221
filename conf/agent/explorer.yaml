name: explorer
gamma: 0.65 # impulsive; the patient agent has 0.99
p: 0.08
solver: tabular
cap: null
spline:
  mean_bases: 6
  count_bases: 3
  grid_pulls: [0, 1, 2, 3, 5, 8, 12, 20, 35, 60, 100, 150]
  grid_shares: 5
