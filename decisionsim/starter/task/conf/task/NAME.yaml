_target_: NAME.NAME
