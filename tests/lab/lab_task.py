"""A task with every kind of axis and output. It never runs: tests make up its rows."""

from pathlib import Path

from decisionsim import Input, Output, Params, Task, param


class A(Params):
    alpha: float = 0.0


class B(Params):
    alpha: float = 0.0


class Deep(Params):
    depth: int = 1


class World(Params):
    level: int = 0
    site: int = 0
    spawn: int = 0
    note: str = ""
    added: int = param("came with a later release", default=0, neutral=0)
    map: Path | None = None


def read_map(path):
    return {"map": Input(path.read_text())}


class Lab(Task):
    """Agents in a world with two sampling axes."""

    agents, envs = (A, B, Deep), (World,)
    sampling_axes = ("env.site", "env.spawn")
    same_trials = True
    outputs = {
        "value": Output("float", "the score", "points", optional=True),
        "hit": Output("bool", optional=True),
        "rare": Output("float", optional=True),
        "r": Output("float", optional=True, min=-1, max=1),
        "count": Output("int", optional=True, summary=False),
        "time": Output("float", optional=True, weight="count"),
        "loss.step": Output("int", index=True, optional=True),
        "loss.loss": Output("float", optional=True),
    }
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    def prepare(self, cell, read):
        return [cell.reading(**read.file(read_map, cell.env.map)) if cell.env.map else cell]
