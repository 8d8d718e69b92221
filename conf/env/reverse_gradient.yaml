name: reverse_gradient
