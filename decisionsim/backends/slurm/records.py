"""What a folder keeps of a submission.

Its record in ``jobs/`` travels with the folder, so it has no shell lines, sbatch options or paths.
Those are kept under ``logs/``, beside Slurm's own output.
"""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from decisionsim.common.atomic import publish, reading
from decisionsim.store.folder import Folder

JOB_NAME = r"decisionsim-\w+"
DONE = "Finished its share"
"""How the log of a task ends that left nothing undone."""
LAST_LINES = 12
_PUBLIC = re.compile(
    r"\+*backend(\.(?!setup|sbatch|python)\w+)?=[\w.,:&|+'-]*|--config-dir=\w[\w./-]*"
)


def add(folder: Folder, name: str, cluster: str, rerun: list[str], *, remote: bool) -> Path:
    """``rerun`` holds the arguments that chose the back end."""
    public = [word for word in rerun if _PUBLIC.fullmatch(word)]
    facts = {"name": name, "cluster": cluster, "remote": remote, "rerun": public}
    record = folder.add_record("jobs", facts)
    publish(folder.path / "logs" / name / "rerun.json", json.dumps(rerun).encode())
    return record


def _logs_of(record: dict[str, Any]) -> Path | None:
    """The submission's place under the folder, unless its name is not one of ours."""
    return Path("logs", record["name"]) if re.fullmatch(JOB_NAME, str(record["name"])) else None


def rerun_words(folder: Folder, record: dict[str, Any]) -> list[str]:
    words = record["rerun"]
    if logs := _logs_of(record):
        with contextlib.suppress(OSError, ValueError):
            words = json.loads((folder.path / logs / "rerun.json").read_text())
    return [str(word) for word in words]


def last_lines(folder: Folder, record: dict[str, Any]) -> list[dict[str, Any]]:
    """The ends of the logs of tasks that did not finish their share, the first stage first."""
    ended = []
    logs = _logs_of(record)
    for path in folder.files(str(logs), "_log.out") if logs else ():
        with reading(path), path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4000))
            text = file.read().decode(errors="replace")
        if DONE not in text:
            lines = text.strip().splitlines()[-LAST_LINES:] or ["(nothing was written)"]
            ended.append({"log": str(path.relative_to(folder.path)), "lines": lines})
    return ended
