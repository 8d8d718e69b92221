max_depth: 100
exploration: 100
prior_visits: 0
tree_observation: sighting
rollout: random
temperature: 0
reuse_tree: false
