"""The first of several runners to finish, when each takes an exponential time.

decisionsim sweep -m --command 'python race.py --speeds {speeds} --seed {seed}' \\
    'speeds=[1,1],[1,3]' replicates=100
"""

import argparse
import json
import random

parser = argparse.ArgumentParser()
parser.add_argument("--speeds", type=float, nargs="+", required=True)
parser.add_argument("--seed", type=int, required=True)
options = parser.parse_args()

random.seed(options.seed)
times = [random.expovariate(speed) for speed in options.speeds]
print(json.dumps({"time": min(times), "first_wins": times[0] == min(times)}))
