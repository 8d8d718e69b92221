#!/usr/bin/env bash
# Run and report the foraging study: model-free tests, fits, predictive checks and recovery.
#   launch/foraging.sh DATA [env.folds=FILE backend=slurm ...]
# DATA is a table of digs, a folder of jsPsych logs, or the word example.
source "$(dirname "$0")/common.sh"
data=${1:?"usage: $0 DATA [OVERRIDE...]"}
shift

# The simulations at fixed parameters take no arguments about fitting or about other models.
placement=() reading=()
for word in "$@"; do
    [[ $word != env.* || $word == env.folds=* ]] || reading+=("$word")
    [[ $word == env.* || $word == task.* || $word == agent* ]] || placement+=("$word")
done
sweep harhen_single_patch ${placement[@]+"${placement[@]}"}
sweep harhen_structure "env.data='$data'" ${reading[@]+"${reading[@]}"} ${placement[@]+"${placement[@]}"}
sweep harhen_participants "env.data='$data'" "$@"
sweep harhen_recovery "env.data='$data'" "$@"
report "$@"
