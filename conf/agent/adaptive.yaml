name: adaptive
alpha: 2
gamma_base: 5
gamma_coef: 1
n_particles: 1
update: published
initial_time: 7
