#!/usr/bin/env bash
# Bring up Ray across an allocation, and run one sweep in it. Arguments go to the sweep:
#
#   sbatch --nodes=4 --cpus-per-task=32 slurm/ray_sweep.sbatch +experiment=mugan_terrestrial out=runs/paper
#
# Near the time limit the sweep stores its work and stops: submit the same line to go on.
# PYTHON names the interpreter (default: python on PATH). The head has the address that Slurm uses
# for the job's first node, unless RAY_HEAD_IP gives another.
#
#SBATCH --job-name=decisionsim-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR2@60
set -euo pipefail
python=${PYTHON:-python}

# A token for this job alone keeps other users of the nodes out of its cluster.
RAY_AUTH_TOKEN=$("$python" -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
host=$(scontrol show node "$SLURMD_NODENAME" | grep -o 'NodeAddr=[^ ]*')
ip=${RAY_HEAD_IP:-$("$python" -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' "${host#*=}")}
if ((SLURM_JOB_NUM_NODES > 1)) && [[ $ip == 127.* ]]; then
    echo "error: other nodes cannot reach this one at $ip: set RAY_HEAD_IP" >&2
    exit 2
fi
port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
node=("$python" -m decisionsim.backends.ray_node)

nodes=()
trap 'kill "${nodes[@]}" 2>/dev/null || true; wait' EXIT

"${node[@]}" --head "--node-ip-address=$ip" "--port=$port" &
nodes+=($!)
for _ in $(seq 120); do
    "$python" -c "import socket; socket.create_connection(('$ip', $port))" 2>/dev/null && break
    kill -0 "${nodes[0]}"
    sleep 1
done

if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun "--nodes=$others" "--ntasks=$others" "--exclude=$SLURMD_NODENAME" --kill-on-bad-exit=0 \
        ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "${node[@]}" "--address=$ip:$port" &
    nodes+=($!)
fi

# The sweep uses nodes as they join.
"$python" -m decisionsim.sweep -m "$@" backend=ray "backend.address=$ip:$port" &
sweep=$!
trap 'kill -TERM $sweep; wait $sweep; exit' USR2 TERM
while kill -0 $sweep 2>/dev/null; do
    for pid in "${nodes[@]}"; do
        kill -0 "$pid" 2>/dev/null && continue
        echo "error: Ray has ended on the head, or on all other nodes: see above. Finished work is stored" >&2
        kill -TERM $sweep
        wait $sweep || true
        exit 1
    done
    sleep 1
done
wait $sweep
