#!/usr/bin/env bash
# Run and report the food-reward study.
#   launch/food.sh [backend=ray ...]
source "$(dirname "$0")/common.sh"

for experiment in defaults learning_rates palatability grid_size p_switch extensions; do
    sweep "food_$experiment" "$@"
done
report "$@"
