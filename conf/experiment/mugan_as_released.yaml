# @package _global_
# Both sweeps with the rules of the authors' released code, which gives each agent its own predator.
defaults:
  - override /task: gridworld

hydra:
  sweeper:
    params:
      env.predator.ties: fixed

grids:
  - env: aquatic
    env.visual_range: 1,2,3,4,5
    env.spawn: range(20)
    env.predator.chase: 0.7
    env.predator.no_return: chase
    env.safe_goal: false
    agent: planner
    agent.simulations: 1,10,100,1000,5000
    agent.prior_visits: 10
    agent.tree_observation: cell
    agent.max_depth: 50,50,50,100,200
    zip: [env.visual_range, agent.max_depth]
    replicates: 100
  - env: aquatic
    env.visual_range: 1,2,3,4,5
    env.spawn: range(20)
    env.predator.no_return: random
    env.predator.second_step: chase,same,same,same,same
    agent: habit # in water it learns
    agent.episodes: 100
    agent.drops_reversals: true
    agent.library.spawns: 20
    agent.library.episodes: 100
    agent.library.prior_visits: 10
    agent.library.tree_observation: cell
    agent.library.max_depth: 50,50,50,100,200
    agent.library.predator.chase: 0.7
    agent.library.predator.no_return: chase
    agent.library.predator.second_step: same
    agent.library.safe_goal: false
    zip: [env.visual_range, env.predator.second_step, agent.library.max_depth]
    replicates: 3 # of which the authors report the best

  # On land, every level of clutter has 1,000 simulations, and mid clutter also 5,000.
  - <<: &land
      env: terrestrial
      env.entropy: range(0,1,0.1)
      env.map: range(20)
      env.spawn: range(5)
      env.predator.second_step: chase
      env.predator.no_return: chase
      env.predator.lingers: true
      env.predator.sprints_when_lost: false
      env.safe_goal: false
      env.leak: true
    agent: planner
    agent.prior_visits: 1
    agent.simulations: 1000
    replicates: 10
  - <<: *land
    env.entropy: 0.4,0.5,0.6
    agent: planner
    agent.prior_visits: 1
    agent.simulations: 5000
    replicates: 20
  - &habit
    <<: *land
    env.entropy: 0.4,0.5,0.6
    env.predator.omniscient: true
    agent: habit
    agent.tau_step: 0
    agent.drops_reversals: true
    agent.library.prior_visits: 1
    agent.library.predator.second_step: chase
    agent.library.simulations: 5000
    agent.library.episodes: 20
    replicates: 10
  - <<: *habit
    env.entropy: range(0,1,0.1)
    env.predator.second_step: same,same,same,same,chase,chase,chase,chase,chase,chase
    zip: [env.entropy, env.predator.second_step] # it always chases above 15 blocked cells
    agent.library.simulations: 1000
    agent.library.episodes: 10
