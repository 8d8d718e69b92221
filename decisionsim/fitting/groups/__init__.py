"""The posterior of a group: its model, its sampler, and what is read from the draws."""

import logging

# A worker keeps records from INFO up, and ArviZ logs its choice of a plotting library as it loads.
logging.getLogger("arviz").setLevel(logging.WARNING)
