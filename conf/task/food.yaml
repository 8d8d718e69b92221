_target_: decisionsim.tasks.food.task.Food
exact: false
steps: false
