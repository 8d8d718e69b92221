#!/usr/bin/env bash
# Run and report the predator-prey study. QUICK=1 takes the small sizes.
#   launch/predator_prey.sh [backend=slurm backend.partition=short ...]
source "$(dirname "$0")/common.sh"

for experiment in mugan_aquatic mugan_terrestrial mugan_as_released mugan_rule_by_rule \
    gridworld_baselines mugan_hybrid mugan_hybrid_readings mugan_short_sight mugan_as_written; do
    sweep "$experiment${QUICK:+_quick}" "$@"
done
report "$@"
