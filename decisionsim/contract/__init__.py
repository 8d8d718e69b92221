"""What a task is, and how a user's own code becomes one."""
