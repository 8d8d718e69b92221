name: hyperbolic
