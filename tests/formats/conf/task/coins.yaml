_target_: lab.toss
