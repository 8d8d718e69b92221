"""The cluster that a folder was last sent to, so that a bare ``resume`` goes back to it."""

import contextlib
import json
from typing import Any, NamedTuple

from decisionsim.backends.settings import Backend, Ray, Slurm
from decisionsim.backends.slurm.queue import NoSlurm, remote_of, site_settings
from decisionsim.backends.slurm.records import rerun_words
from decisionsim.common.atomic import publish
from decisionsim.common.errors import RunError
from decisionsim.store.folder import Folder

PLACE = "logs/backend.json"


class Used(NamedTuple):
    """A cluster, and the settings with which a folder was sent there."""

    cluster: str
    words: list[str]  # the arguments that chose it
    values: dict[str, Any] | None  # what they came to, unless logs/ was left behind


def note(folder: Folder, backend: Backend, rerun: list[str]) -> None:
    """Record the back end, unless the folder has only ever been run on one machine."""
    path = folder.path / PLACE
    is_cluster = isinstance(backend, Slurm) or getattr(backend, "address", None)
    if is_cluster or path.exists() or folder.files("jobs", ".json"):
        values = {"name": backend.name} | {key: getattr(backend, key) for key in backend.fields()}
        publish(path, json.dumps({"values": values, "words": rerun}).encode())


def at_hand(folder: Folder) -> Used | None:
    """The cluster that the folder last used, if it can be reached from here.

    Raises ``RunError`` if Slurm is here but does not answer: this is then a login node.
    """
    submissions, values, words = list(folder.records("jobs")), None, []
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        noted = json.loads((folder.path / PLACE).read_text())
        values, words = dict(noted["values"]), list(noted["words"])
    if values and values.get("name") == Ray.name and (address := values.get("address")):
        from decisionsim.backends.ray.pool import reach

        with contextlib.suppress(RunError):
            reach(address)
            return None if address == "auto" else Used(f"Ray at {address}", words, values)
    if not submissions or (values and values.get("name") != Slurm.name):
        return None
    last = submissions[-1]
    try:
        here = site_settings(remote_of(last))["ClusterName"]
    except NoSlurm:
        return None
    except RunError as error:
        raise RunError(f"{error}. To compute on this machine, add backend=local") from None
    if here != last["cluster"]:
        return None
    return Used(f"Slurm cluster {here}", words if values else rerun_words(folder, last), values)
