_target_: decisionsim.tasks.choices.task.FitGroup
