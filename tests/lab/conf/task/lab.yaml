_target_: lab_task.Lab
