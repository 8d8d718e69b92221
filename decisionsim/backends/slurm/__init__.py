"""Workers in Slurm job arrays."""
