"""A task for testing the runner: it can be slow, raise, die, lie, and read other cells."""

import os
import signal
import time
import traceback
from dataclasses import replace
from pathlib import Path

from decisionsim import Input, Need, Output, Params, Task, generator, param


class Walker(Params):
    drift: float = param("mean of the output", default=0.0)
    noise: float = param("its SD", default=1.0, min=0)


class Echo(Params):
    reads: int = param("replicates of the walker to add up", default=3)


class Field(Params):
    site: int = param("a sampling axis", default=0)
    trouble: str = param("raise, die, die_once, nan or short", default="")
    at: int = param("the replicate that has the trouble", default=0)
    offset: Path | None = param("a file with a number to add", default=None)


def read_offset(path):
    return {"offset": Input(float(path.read_text()))}


def is_being_checked():
    """The log counts the work that is stored."""
    batches = (frame.f_locals.get("batch") for frame, _ in traceback.walk_stack(None))
    return any(getattr(batch, "is_check", False) for batch in batches)


class Toy(Task):
    agents, envs = (Walker, Echo), (Field,)
    sampling_axes = ("env.site",)
    same_trials = True
    outputs = {
        "value": Output("float"),
        "positive": Output("bool"),
        "steps.size": Output("int"),
    }
    seconds: float = param("sleep per replicate", default=0.0, output_switch=True)

    def prepare(self, cell, read):
        return [
            cell.reading(**read.file(read_offset, cell.env.offset)) if cell.env.offset else cell
        ]

    def needs(self, cell, read):
        if isinstance(cell.agent, Echo):
            yield Need(replace(cell, agent=Walker()), cell.agent.reads, ("value",))

    def run(self, cell, replicates, needed):
        # Variables steer the test's bookkeeping. Read like this, they are no input of the cell.
        steering = dict(os.environ)
        time.sleep(len(replicates) * (self.seconds + float(steering.get("TOY_SECONDS", 0))))
        trouble = (
            cell.env.trouble if cell.env.at in replicates and "TOY_MENDED" not in steering else ""
        )
        if trouble == "raise":
            raise ZeroDivisionError("the toy broke")
        if trouble == "die_once" and not Path(steering["TOY_MARK"]).exists():
            Path(steering["TOY_MARK"]).touch()
            trouble = "die"
        if trouble == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        draws = [generator(cell.world_stream(), number).normal() for number in replicates]
        if isinstance(cell.agent, Echo):
            values = [sum(needed[0]["value"]) + draw for draw in draws]
        else:
            values = [cell.agent.drift + cell.agent.noise * draw for draw in draws]
        if "offset" in cell.inputs:
            values = [value + cell.inputs["offset"].value for value in values]
        if "TOY_LOG" in steering and not is_being_checked():
            with open(steering["TOY_LOG"], "a") as log:
                log.write(f"{len(replicates)} {os.getpid()} {steering.get('TOY_NODE', '-')}\n")
        if trouble == "nan":
            values[replicates.index(cell.env.at)] = float("nan")
        return {
            "value": [] if trouble == "short" else values,
            "positive": [value > 0 for value in values],
            "steps.size": [list(range(number % 3)) for number in replicates],
        }
