name: mixture
top: [0.5, 0.5, 0]
bottom: [0, 0.5, 0.5]
