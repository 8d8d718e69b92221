"""A function that has no module, as in a notebook. A plan holds it as a pickle."""

import sys

import decisionsim


def die(rng, sides=6):
    return {"face": 1 + rng.integers(sides)}


if __name__ == "__main__":
    decisionsim.run(die, replicates=4, out=sys.argv[1])
