name: beads
q: 0.75
c_draw: 0.1
r_correct: 10
r_error: -12
discount: 1
max_steps: 21
