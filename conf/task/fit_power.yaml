_target_: decisionsim.tasks.choices.power.FitPower
