name: mvt_learn
alpha: 0.01
beta: 1
c: 0
initial_rate: null
