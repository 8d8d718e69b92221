#!/usr/bin/env bash
# Run the head of a Ray cluster on this host, until Ctrl-C. Give sweeps from this host.
#   launch/ray_head.sh IP [ray start options]
# IP is the address at which the other hosts reach this one. RAY_PORT defaults to 6379.
source "$(dirname "$0")/common.sh"
ip=${1:?"usage: $0 IP [ray start options]"}
port=${RAY_PORT:-6379}

token=$HOME/.ray/auth_token
if [[ -z ${RAY_AUTH_TOKEN:-}${RAY_AUTH_TOKEN_PATH:-} && ! -s $token ]]; then
    (umask 077 && mkdir -p "$HOME/.ray" && "$PYTHON" -c 'import secrets; print(secrets.token_hex(32))' >"$token")
fi
echo "Give each other host the same token ($token), and there run: launch/ray_worker.sh $ip:$port"
echo "Then, here: decisionsim sweep -m ... backend=ray backend.address=$ip:$port"
exec "$PYTHON" -m decisionsim.backends.ray_node --head "--node-ip-address=$ip" "--port=$port" "${@:2}"
