"""Ways to drive the throwaway Slurm cluster from a test."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import until

SLURM = "backend=slurm backend.array_size=2"
ONE = "backend=slurm backend.array_size=1"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tasks(state):
    return run("squeue", "-h", "-r", "-t", state, "-o", "%i").split()


def logged():
    return {"TOY_LOG": str(Path("log").absolute())}


def wrap(monkeypatch, scripts):
    """Put shell lines before Slurm's commands, as sites do."""
    folder = Path("wrappers").absolute()
    folder.mkdir()
    for name, lines in scripts.items():
        (folder / name).write_text(f'#!/bin/bash\n{lines}\nexec {shutil.which(name)} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def _configure(conf, text):
    time.sleep(1.1)  # Slurm tells one configuration from the last by the second of its loading
    conf.write_text(text)
    run("scontrol", "reconfigure")
    until(lambda: "UP" in subprocess.getoutput("scontrol ping"))


@contextmanager
def reconfigured(old, new):
    conf = Path(os.environ["SLURM_CONF"])
    before = conf.read_text()
    assert old in before
    try:
        _configure(conf, before.replace(old, new))
        yield
    finally:
        _configure(conf, before)
