"""Any problem that can be simulated a step at a time, under POMCP."""
