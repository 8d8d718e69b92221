_target_: decisionsim.tasks.impulsivity.task.Bandit
