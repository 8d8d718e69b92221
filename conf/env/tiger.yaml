name: tiger
accuracy: 0.85
listen: -1
treasure: 10
mauled: -100
discount: 0.95
max_steps: 20
