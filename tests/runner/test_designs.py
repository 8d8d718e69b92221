"""Sampled designs, and running to a precision."""

from pathlib import Path

import numpy as np
import pytest
from support import TOY, calls, cli, planned, status

import decisionsim

BOX = "task=toy agent.drift=interval(-1,1) agent.noise=tag(log,interval(0.01,100))"
ISHIGAMI = """
import math
from typing import NamedTuple

class Result(NamedTuple):
    y: float

def ishigami(x1: float, x2: float, x3: float) -> Result:
    return Result(math.sin(x1) + 7 * math.sin(x2) ** 2 + 0.1 * x3**4 * math.sin(x1))
"""


@pytest.mark.parametrize("design", ["sobol", "lhs"])
def test_a_design_fills_every_stratum_and_crosses_ordinary_axes(design):
    cells = planned(f"{BOX} design={design} samples=16 env.site=0,1")
    assert len(cells) == 32
    assert {int((cell["agent.drift"] + 1) * 8) for cell in cells} == set(range(16))
    assert {int((np.log10(cell["agent.noise"]) + 2) * 4) for cell in cells} == set(range(16))


def test_a_whole_number_axis_takes_both_its_ends():
    assert {
        c["env.site"] for c in planned("task=toy env.site=interval(1,4) design=sobol samples=8")
    } == {1, 2, 3, 4}


def test_a_larger_sobol_sample_computes_only_the_new_points():
    cli(f"sweep {TOY} {BOX} design=sobol samples=10 replicates=1")
    cli(f"sweep {TOY} {BOX} design=sobol samples=25 replicates=1", env={"TOY_LOG": "log"})
    assert calls("log")["count"].sum() == 15


@pytest.mark.long
def test_sobol_indices_of_the_ishigami_function():
    Path("conf/task").mkdir(parents=True)
    Path("ishigami.py").write_text(ISHIGAMI)
    Path("conf/task/ishigami.yaml").write_text("_target_: ishigami.ishigami")
    box = " ".join(f"task.x{n}=interval({-np.pi},{np.pi})" for n in (1, 2, 3))
    cli(
        f"sweep -m --config-dir conf task=ishigami {box} design=saltelli "
        "samples=4096 replicates=1 out=out"
    )
    first, second, mixed = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    known = np.array([first, second, 0, first + mixed, second, mixed]) / (first + second + mixed)
    found = decisionsim.sobol_indices("out", "y").to_pandas()
    np.testing.assert_allclose(found["mean"], known, atol=0.01)
    assert ((found["low"] <= known) & (known <= found["high"])).all()
    assert "warning" not in cli("report out")
    assert Path("out/report/ishigami_y_sobol.pdf").exists()


PRECISE = (
    f"sweep {TOY} agent.noise=0.1,1,3 precision.output=value precision.width=0.5 "
    "precision.max=300 replicates=10"
)


def test_each_cell_stops_at_the_first_round_that_is_narrow_enough():
    from scipy import stats

    cli(f"{PRECISE} out=out")
    cli(f"sweep {TOY} agent.noise=0.1,1,3 replicates=300 out=fixed")
    rows = decisionsim.load("out").to_pandas().groupby("agent.noise")["value"]
    for noise, values in decisionsim.load("fixed").to_pandas().groupby("agent.noise")["value"]:
        narrow = (
            n
            for n in (10, 20, 40, 80, 160)
            if 2 * stats.t.ppf(0.975, n - 1) * values[:n].sem() < 0.5
        )
        assert list(rows.get_group(noise)) == list(values[: next(narrow, 300)])
    assert rows.size().nunique() == 3
    assert status("out")["done"] == status("out")["planned"] == rows.size().sum()

    # Rows that exist beyond a cell's stopping point change nothing.
    assert "nothing was missing" in cli(f"{PRECISE} out=fixed")
    assert decisionsim.load("fixed", plan="latest").equals(decisionsim.load("out"))


def test_a_run_of_zeros_does_not_stop_a_cell_early():
    zeros = f"sweep {TOY} agent.noise=0 precision.width=0.02 precision.max=1000 replicates=10"
    cli(f"{zeros} precision.output=value out=number")
    assert status("number")["done"] == 1000
    cli(f"{zeros} precision.output=positive out=share")
    assert status("share")["done"] == 320  # Wilson's width, 3.84 / (n + 3.84), needs n > 188
