#!/usr/bin/env bash
# Lend this host to a Ray cluster, until Ctrl-C. It may join or leave while a sweep runs.
#   launch/ray_worker.sh HEAD:PORT [ray start options]
# It needs the head's release of decisionsim, and its ~/.ray/auth_token; no disk need be shared.
source "$(dirname "$0")/common.sh"
address=${1:?"usage: $0 HEAD:PORT [ray start options]"}

exec "$PYTHON" -m decisionsim.backends.ray_node "--address=$address" "${@:2}"
