"""The versions of Python and libraries, the kind of CPU, and the state of a user's repository."""

import platform
import subprocess
import sys
from functools import cache
from typing import Any

from decisionsim.common.contents import text_digest
from decisionsim.common.distributions import version_of
from decisionsim.common.sources import is_library, is_ours

_ONLY_CARRY_ROWS = ("pyarrow", "psutil", "cloudpickle", "rich", "ray", "submitit")
GIT_SECONDS = 10


def libraries() -> dict[str, str]:
    """The versions of Python, and of the installed packages that this process has imported."""
    versions = {"python": platform.python_version()}
    for name, module in sorted(sys.modules.copy().items()):
        if "." in name or name in sys.stdlib_module_names or name in _ONLY_CARRY_ROWS:
            continue
        file = getattr(module, "__dict__", {}).get("__file__")
        is_installed = isinstance(file, str) and is_library(file) and not is_ours(name)
        if is_installed and name[0] != "_" and (version := version_of(name)):
            versions[name] = version
    return versions


@cache
def processor() -> str:
    """A name for this kind of CPU. Libraries choose their code by it, and so their rounding."""
    from numpy._core._multiarray_umath import __cpu_features__ as features

    offered = sorted(name for name, is_there in features.items() if is_there)
    return f"{platform.system()} {platform.machine()} {text_digest(repr(offered))[:6]}"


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
    """Whether git tracks a file."""
    folder, _, name = file.rpartition("/")
    command = ["git", "ls-files", "--error-unmatch", "--", name]
    return not subprocess.run(command, cwd=folder, capture_output=True).returncode
