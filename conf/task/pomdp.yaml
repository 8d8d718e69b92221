_target_: decisionsim.tasks.pomdp.task.Planning
trace: false
