name: discounter
gamma: 0.6 # impulsive; the patient agent has 0.99
delta: 0.55
