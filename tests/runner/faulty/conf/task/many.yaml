_target_: faulty.Many
