"""The versions of Python and of libraries, and the state of a user's repository."""

import platform
import subprocess
import sys
from typing import Any

from decisionsim.common.sources import is_ours

_ONLY_CARRY_ROWS = ("pyarrow", "psutil", "cloudpickle", "rich", "ray", "submitit")
GIT_SECONDS = 10


def libraries() -> dict[str, str]:
    """Python, and the packages that this process has imported and that state a version."""
    versions = {"python": platform.python_version()}
    for name, module in sorted(sys.modules.copy().items()):
        if "." in name or name in sys.stdlib_module_names or name in _ONLY_CARRY_ROWS:
            continue
        version = getattr(module, "__dict__", {}).get("__version__")
        if isinstance(version, str) and name[0] != "_" and not is_ours(name):
            versions[name] = str(version)
    return versions


def git_state(folder: str) -> dict[str, Any] | None:
    """The commit of the repository around ``folder``, and whether its tracked files match it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    if done.returncode or not (commit := lines[0].removeprefix("# branch.oid ")).isalnum():
        return None
    return {"commit": commit, "clean": all(line[0] == "#" for line in lines)}


def is_tracked(file: str) -> bool:
    folder, _, name = file.rpartition("/")
    command = ["git", "ls-files", "--error-unmatch", "--", name]
    return not subprocess.run(command, cwd=folder, capture_output=True).returncode
