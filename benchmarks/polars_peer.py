"""Each cell's count, mean and SD of every number in a folder's shards, by a polars group-by.

python polars_peer.py FOLDER
"""

import sys

import polars as pl
import polars.selectors as cs

if __name__ == "__main__":
    outputs = cs.numeric() - cs.by_name("cell_id", "replicate")
    statistics = {"n": outputs.count(), "mean": outputs.mean(), "sd": outputs.std()}
    rows = pl.scan_ipc(f"{sys.argv[1]}/shards/*.arrow")
    summary = rows.group_by("cell_id").agg(x.name.suffix(f"_{k}") for k, x in statistics.items())
    summary.collect().write_csv("polars.csv")
