_target_: decisionsim.tasks.impulsivity.task.Discounting
exact: false
