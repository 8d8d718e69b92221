"""The report: its page, its plots, and what studies add to it."""
