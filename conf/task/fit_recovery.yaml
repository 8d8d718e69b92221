_target_: decisionsim.tasks.choices.task.FitRecovery
