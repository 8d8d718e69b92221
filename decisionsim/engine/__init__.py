"""Running a plan: the driver, its schedule, and the worker."""
