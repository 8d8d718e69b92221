_target_: decisionsim.tasks.foraging.task.Foraging
digs: false
beliefs: false
