name: explorer
gamma: 0.65 # impulsive; the patient agent has 0.99
p: 0.08
solver: tabular
cap: null
