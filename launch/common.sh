# Shared by the study scripts. Their arguments go to every sweep, such as backend=slurm.
#   OUT     the sweep folder (default runs/<study>)
#   PYTHON  the interpreter (default .venv's, else python3)
set -euo pipefail
venv=$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/python
PYTHON=${PYTHON:-$([[ -x $venv ]] && echo "$venv" || echo python3)}
OUT=${OUT:-runs/$(basename "$0" .sh)}

# sweep EXPERIMENT [ARGUMENT...]. One folder holds them all, so that they share their cells.
sweep() {
    "$PYTHON" -m decisionsim.sweep -m "+experiment=$1" "${@:2}" "out='$OUT'"
}

# Waits for Slurm's jobs, if there are any.
report() {
    [[ " $* " != *" dry_run=true "* ]] || return 0
    local finished=0
    "$PYTHON" -m decisionsim.status "$OUT" --wait || finished=$?
    "$PYTHON" -m decisionsim.report "$OUT"
    return $finished
}
