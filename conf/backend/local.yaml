name: local # `decisionsim list backend=local` shows the parameters
