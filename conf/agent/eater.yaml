name: eater
alpha_1: 0.3
alpha_2: 0.8
heterogeneous_responsivity: true
p_switch: 0.05
learn_fraction: 0.95
