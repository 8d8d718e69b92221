"""A function with an output that does not repeat, and inputs that are and are not observed."""

import os
import time


def timed():
    return {"when": time.time(), "gain": int(os.readlink(".gain")) * int(os.getenv("LAB_GAIN", 1))}
