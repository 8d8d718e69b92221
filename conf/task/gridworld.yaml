_target_: decisionsim.tasks.gridworld.task.Gridworld
