size: 15
spawn: 0
spawn_exclusion: 4
predator_start: null
max_steps: 200
discount: 0.95
predator:
  chase: 0.75
  sprint: 0.5
  omniscient: false
  pounce: false
  ties: random
reward:
  turn: -1
  survived: 1000
  caught: -100
  wall: -25
