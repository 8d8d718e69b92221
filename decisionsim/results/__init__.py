"""Reading results: tables, summaries, statistics and the report. Imports neither Ray nor numba."""
