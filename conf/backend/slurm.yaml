name: slurm # `decisionsim list backend=slurm` shows the parameters
