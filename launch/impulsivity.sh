#!/usr/bin/env bash
# Run and report the three impulsivity tasks.
#   launch/impulsivity.sh [backend=ray ...]
source "$(dirname "$0")/common.sh"

for figure in 2c 2d s1 power 3c 4a 4a_ties 4b s2 4b_ties 5c 5d 5d_short 5e 5f 5c_solvers; do
    sweep "burk_$figure" "$@"
done
report "$@"
