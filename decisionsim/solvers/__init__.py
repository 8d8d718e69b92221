"""Planners over any generative model. They know no paper."""
