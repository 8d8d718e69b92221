name: ray # `decisionsim list backend=ray` shows the parameters
