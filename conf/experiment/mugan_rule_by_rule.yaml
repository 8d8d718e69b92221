# @package _global_
# From our rules to those of the authors' released code, one rule at a time, at mid clutter.
# Its last step, to 5,000 simulations, is in mugan_as_released.
defaults:
  - override /task: gridworld
  - override /env: terrestrial

hydra:
  sweeper:
    params:
      env.entropy: 0.4,0.5,0.6
      env.map: range(20)
      env.spawn: range(5)
      agent.prior_visits: 1 # as in the authors' code on land
      agent.library.prior_visits: 1
      agent.simulations: 1000
      agent.library.simulations: 1000
      agent.library.episodes: 20

grids:
  # Rules that both agents meet. Each column has one more of them.
  - <<: &shared
      env.predator.ties:              random,fixed,fixed,fixed,fixed,fixed,fixed,fixed
      env.predator.second_step:       same,  same, chase,chase,chase,chase,chase,chase
      env.predator.no_return:         none,  none, none, chase,chase,chase,chase,chase
      env.safe_goal:                  true,  true, true, true, false,false,false,false
      env.predator.sprints_when_lost: true,  true, true, true, true, false,false,false
      env.predator.lingers:           false, false,false,false,false,false,true, true
      env.leak:                       false, false,false,false,false,false,false,true
      zip:
        - env.predator.ties
        - env.predator.second_step
        - env.predator.no_return
        - env.safe_goal
        - env.predator.sprints_when_lost
        - env.predator.lingers
        - env.leak
    agent: planner
    replicates: 20
  - <<: *shared
    agent: habit
    replicates: 10

  # Then the rules of the habit alone.
  - env.predator.ties: fixed
    env.predator.second_step: chase
    env.predator.no_return: chase
    env.safe_goal: false
    env.predator.sprints_when_lost: false
    env.predator.lingers: true
    env.leak: true
    env.predator.omniscient: true
    agent: habit
    agent.tau_step:        0.001,0,    0
    agent.drops_reversals: false,false,true
    zip: [agent.tau_step, agent.drops_reversals]
    replicates: 10
