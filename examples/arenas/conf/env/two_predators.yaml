_target_: two_predators.TwoPredators
