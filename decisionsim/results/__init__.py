"""Reading a folder: its current cells, their rows, summaries and comparisons."""
