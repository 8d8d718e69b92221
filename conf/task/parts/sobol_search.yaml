search: converged
candidates: 1000
simulations: 50
cv_simulations: 30
