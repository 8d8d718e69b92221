name: bernoulli_bandit
