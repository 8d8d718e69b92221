name: q_two_rates
