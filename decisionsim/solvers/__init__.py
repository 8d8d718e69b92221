"""POMCP and its particle filter, for any generative model."""
