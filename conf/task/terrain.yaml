_target_: decisionsim.tasks.gridworld.terrain.Terrain
image: null
