_target_: faulty.single
