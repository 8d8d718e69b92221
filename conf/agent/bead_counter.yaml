name: bead_counter
gamma: 0.55 # impulsive; the patient agent has 0.99
q: 0.55
last_draw_value: null
