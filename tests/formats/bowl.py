"""A function to search, which returns a table of numbers and saves a file."""

import numpy as np


def depth(own_folder, x=0.0):
    (own_folder / "x.txt").write_text(repr(x))
    return {"depth": (x - 0.3) ** 2, "grid": x * np.arange(6).reshape(2, 3)}
