_target_: decisionsim.tasks.impulsivity.task.Beads
exact: false
sequence: null
