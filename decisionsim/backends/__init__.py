"""Where workers live: on this machine, on Ray, or on Slurm."""
