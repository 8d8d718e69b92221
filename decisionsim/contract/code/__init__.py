"""A user's code: what it means, what it reads, and the frozen copy that workers run."""
