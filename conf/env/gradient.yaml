name: gradient
