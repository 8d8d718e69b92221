_target_: NAME.Machine
