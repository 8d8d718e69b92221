_target_: NAME.Forager
