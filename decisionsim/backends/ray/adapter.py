"""Starting Ray so that it contacts nothing outside and leaves nothing behind.

Left to itself, Ray finds its address by way of a public DNS server, listens on every interface,
and has its API server query three clouds' metadata services even with usage statistics off.
No other module uses Ray's private names.
"""

import importlib.util
import ipaddress
import os
import shutil
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from decisionsim.backends.allocation import ONE_THREAD
from decisionsim.common.cache import cache_folder
from decisionsim.common.errors import InputError

LONGEST_TEMP_PATH = 20
"""Socket paths may have 107 bytes, and Ray and we add 87."""
PREFIX = "dsray"


def is_loopback(host: str) -> bool:
    """Whether ``host`` resolves to a loopback address."""
    return ipaddress.ip_address(socket.gethostbyname(host)).is_loopback


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A short private path for Ray's sockets and logs. Those of killed drivers are removed too."""
    parent = tempfile.gettempdir()
    parent = parent if len(parent) <= LONGEST_TEMP_PATH else "/tmp"
    for old in Path(parent).glob(f"{PREFIX}*/owner"):
        host, _, pid = old.read_text().partition(" ")
        if host == _here() and pid.isdigit() and not Path("/proc", pid).exists():
            shutil.rmtree(old.parent, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        if _here():
            (folder / "owner").write_text(f"{_here()} {os.getpid()}")
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _here() -> str:
    """Names the scope in which process ids can be compared; empty if that is unknown."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}:{namespace.readlink()}" if namespace.exists() else ""


def require_ray() -> None:
    """Raise ``InputError`` if Ray is not installed."""
    if not importlib.util.find_spec("ray"):
        raise InputError(
            "backend=ray needs Ray, which is not installed here (it has no build for Python 3.15 "
            "or later, nor for an Intel Mac): use backend=local or backend=slurm"
        )


@contextmanager
def quiet_ray(
    *, loopback: bool, scratch: Path | None = None, variables: Mapping[str, str] = {}
) -> Iterator[Any]:
    """Yield the ``ray`` module, set up to start or join a cluster. ``scratch`` is for starting."""
    require_ray()
    changes = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", **variables}
    changes["RAY_SCHEDULER_EVENTS"] = "0"  # or it would warn of the actors that show our demand
    if loopback:
        changes["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name, on Linux too
    if scratch:
        # With this file in its home, Ray does not ask the metadata services where it is.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        changes |= {"HOME": str(scratch), "RAY_TMPDIR": str(scratch), **ONE_THREAD}
        changes["DECISIONSIM_CACHE_DIR"] = str(cache_folder())
        changes["PYTHONUSERBASE"] = site.getuserbase()  # where pip install --user puts packages
    with ExitStack() as stack:
        stack.callback(_set_variables, dict(os.environ))
        os.environ.update(changes)
        import ray
        from ray._private import node, ray_constants

        def replace(owner: Any, name: str, value: Any) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        # The caller may have imported Ray earlier, and then these have been read already.
        if loopback:
            replace(ray_constants, "ENABLE_RAY_CLUSTER", False)
        replace(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        replace(node.Node, "start_api_server", lambda *_, **__: None)
        yield ray


def _set_variables(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def ask_head(address: str, seconds: float) -> None:
    """Raise an error unless a Ray head answers at ``address``. It may block beyond ``seconds``."""
    from ray._raylet import GcsClient

    GcsClient(address=address).get_all_node_info(timeout=seconds)


def run_node(options: list[str]) -> None:
    """Run ``ray start`` in this process, where the settings of ``quiet_ray`` hold."""
    from ray.scripts.scripts import start

    start(options)
