"""What a folder keeps of a submission.

Its record in ``jobs/`` travels with the folder, so it has no shell lines, sbatch options or paths.
Those are kept under ``logs/``, beside Slurm's own output.
"""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from decisionsim.backends.slurm.queue import JOB_NAME, live_arrays, remote_of, site_settings
from decisionsim.common.atomic import publish, publishing, reading, sync_folder
from decisionsim.common.errors import RunError
from decisionsim.store.folder import Folder

DONE = "Finished its share"
"""How the log of a task ends that left nothing undone."""
LAST_LINES = 12
_PUBLIC = re.compile(
    r"\+*backend(\.(?!setup|sbatch|python)\w+)?=[\w.,:&|+'-]*|--config-dir=\w[\w./-]*"
)


def add(folder: Folder, name: str, cluster: str, rerun: list[str], *, remote: bool) -> Path:
    """Record a submission, and return the record's path. ``rerun`` chose the back end."""
    public = [word for word in rerun if _PUBLIC.fullmatch(word)]
    facts = {"name": name, "cluster": cluster, "remote": remote, "rerun": public}
    record = folder.add_record("jobs", facts)
    publish(folder.path / "logs" / name / "rerun.json", json.dumps(rerun).encode())
    return record


def _logs_of(folder: Folder, record: dict[str, Any]) -> Path | None:
    """The submission's directory, unless its name is not one of ours."""
    name = str(record["name"])
    return folder.path / "logs" / name if re.fullmatch(JOB_NAME, name) else None


def _files(folder: Folder, record: dict[str, Any], suffix: str) -> Iterator[tuple[Path, IO[bytes]]]:
    """The submission's files, each open in its turn, from its directory or else its archive."""
    if not (logs := _logs_of(folder, record)):
        return
    if (packed := logs.with_suffix(".zip")).exists():
        with suppress(zipfile.BadZipFile), reading(packed), zipfile.ZipFile(packed) as archive:
            for name in (name for name in archive.namelist() if name.endswith(suffix)):
                with archive.open(name) as member:
                    yield packed / name, member
        return
    for path in folder.files(f"logs/{logs.name}", suffix):
        with reading(path), path.open("rb") as file:
            yield path, file


def rerun_words(folder: Folder, record: dict[str, Any]) -> list[str]:
    """The arguments that chose the back end; without ``logs/``, only the public ones."""
    words = record["rerun"]
    with suppress(OSError, ValueError, RunError):
        for _, file in _files(folder, record, "rerun.json"):
            words = json.load(file)
    return [str(word) for word in words]


def last_lines(folder: Folder, record: dict[str, Any]) -> list[dict[str, Any]]:
    """The ends of the logs of tasks that did not finish their share, the first stage first."""
    ended = []
    for path, file in _files(folder, record, "_log.out"):
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4000))
        text = file.read().decode(errors="replace")
        if DONE not in text:
            lines = text.strip().splitlines()[-LAST_LINES:] or ["(nothing was written)"]
            ended.append({"log": str(path.relative_to(folder.path)), "lines": lines})
    return ended


def pack_logs(folder: Folder) -> None:
    """Replace the directory of each submission that has ended by an archive of logs and scripts.

    What only its jobs needed is deleted.
    """
    for record in folder.records("jobs"):
        if (logs := _logs_of(folder, record)) and logs.is_dir() and _has_ended(record, logs):
            _archive(folder, logs)


def _has_ended(record: dict[str, Any], logs: Path) -> bool:
    """By its cluster's queue. Where that is out of sight, only if it left no work undone."""
    with suppress(RunError):
        if site_settings(remote_of(record))["ClusterName"] == record["cluster"]:
            return not live_arrays([record])
    return any(logs.glob("*.out")) and not any(logs.glob("*.claims"))


def _archive(folder: Folder, logs: Path) -> None:
    if not (packed := logs.with_suffix(".zip")).exists():  # else an earlier call was cut short
        with publishing(packed) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as kept:
            for suffix in (".out", ".sh", "rerun.json"):
                for path in folder.files(f"logs/{logs.name}", suffix):
                    kept.write(path, path.name)
        sync_folder(packed.parent)
    shutil.rmtree(logs, ignore_errors=True)
