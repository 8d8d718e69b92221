"""The posterior of a group: its model, its sampler, and what is read from the draws."""
