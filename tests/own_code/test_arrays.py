"""Arrays of any shape, lists of events, and one sweep's cells as an axis of another."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis.extra import numpy as arrays
from support import cli, edit, rows, write

import decisionsim
from decisionsim import InputError
from decisionsim.contract.returned import row_of

ONE = "backend.workers=1 check=none"
ARRAYS = """
import numpy as np
import xarray as xr

def field(size):
    return xr.DataArray(
        np.arange(6.0).reshape(3, 2) * size, {"side": ["up", "down", "b"], "time": [0.5, 0.25]}
    )

def grow(seed, size, gain, shift=0):
    return {
        "seed": seed,
        "cube": np.arange(size * 6).reshape(size, 2, 3) * gain + seed,
        "maps": xr.Dataset({"field": field(size)}),
        "trace": [gain] * size,
    }
"""


def test_arrays_come_back_whole_and_over_the_axes():
    write({"model.py": ARRAYS})
    cli(f"sweep -m task=model.grow task.size=2,0,1 task.gain=1,-1 replicates=2 {ONE} out=out")
    cube, seeds = (decisionsim.load_array("out", name) for name in ("cube", "result_seed"))
    assert cube.dims == ("task.size", "task.gain", "replicate", "dim_0", "dim_1", "dim_2")
    assert cube.shape == (3, 2, 2, 2, 2, 3) and seeds.dtype == int
    for row in rows("out").to_dict("records"):
        place, size = {key: row[key] for key in cube.dims[:3]}, row["task.size"]
        expected = np.arange(size * 6).reshape(size, 2, 3) * row["task.gain"] + row["result_seed"]
        assert np.array_equal(cube.sel(place)[:size], expected)
        assert cube.sel(place)[size:].isnull().all() and seeds.sel(place) == row["result_seed"]
    one = {"task.size": 2, "task.gain": 1}
    field = decisionsim.load_array("out", "maps_field", filter=one).sel(replicate=1, drop=True)
    exec(ARRAYS, model := {})
    xr.testing.assert_equal(field, model["field"](2))
    assert decisionsim.load_array("out", "trace", filter=one).values.tolist() == [[1, 1], [1, 1]]
    assert len(decisionsim.load("out", "cube", filter=one)) == 2 * 12
    assert set(decisionsim.summarise("out")["output"].to_pylist()) == {"result_seed", "trace"}
    assert "cube.parquet" in cli("aggregate out")
    with pytest.raises(InputError, match="did you mean cube"):
        decisionsim.load_array("out", "cub")


def test_keys_that_move_together_share_a_dimension():
    table = "".join(f"{x},{-x},{x % 11}\n" for x in range(12))
    write({"m.py": "def f(a, b, c): return a", "cells.csv": f"task.a,task.b,task.c\n{table}"})
    cli(f"sweep -m task=m.f cells=cells.csv replicates=1 {ONE} out=out")
    some = decisionsim.load_array("out", "value", filter={"task.c": [0]})
    assert some.dims == ("task.a", "replicate") and list(some["task.b"]) == [0, -11]
    listed = decisionsim.load_array("out", "value")
    assert listed.dims == ("cell_id", "replicate") and (listed == listed["task.a"]).all()


@given(arrays.arrays("i4", arrays.array_shapes(min_dims=2, max_dims=4)))
def test_each_element_keeps_its_place(array):
    for given_as in (array, np.asfortranarray(array), array.tolist()):
        row, _ = row_of({"a": given_as})
        places = tuple(row[f"a.dim_{at}"] for at in range(array.ndim))
        assert len({*zip(*places, strict=True)}) == array.size
        assert np.array_equal(array[places], row["a.a"])


def test_nothing_of_an_unusual_array_is_lost():
    days = np.array(["2020-01-01", "2020-01-02"], "M8[s]")
    labelled = xr.DataArray([1, 2], {"day": days, "rain": ("day", [3, 4]), "site": "a"}, "day")
    masked = np.ma.masked_equal([[1, 9]], 9)
    row, _ = row_of({"x": labelled, "z": np.array([[1 + 2j]]), "m": masked})
    assert list(row["x.day"]) == ["2020-01-01T00:00:00", "2020-01-02T00:00:00"]
    assert list(row["x_rain.x_rain"]) == [3, 4] and row["x_site"] == "a"
    assert [*row["z_real.z_real"], *row["z_imag.z_imag"], *row["m.m"]] == [1, 2, 1, None]
    with pytest.raises(ValueError, match="label twice"):
        row_of(xr.DataArray([1, 2], {"x": [0, 0]}))


def test_events_are_not_averaged_by_step():
    model = """
def fire(rng):
    gaps = rng.exponential(size=rng.poisson(4))
    return {
        "spikes": gaps.cumsum(), "gap_events": gaps, "gaps": gaps, "rising": [1.5, 2, 3],
        "total": [{"value": x} for x in gaps.cumsum()],
    }
"""
    write({"model.py": model})
    cli(f"sweep task=model.fire replicates=20 {ONE} out=out")
    summarised = set(decisionsim.summarise("out")["output"].to_pylist())
    assert summarised == {"gaps", "rising", "total.value"}
    assert "spikes is a list of events" in cli("aggregate out")
    assert len(decisionsim.load("out", "spikes")) == len(decisionsim.load("out", "gaps"))
    with pytest.raises(InputError, match="list of events"):
        decisionsim.summarise("out", outputs="spikes")


CHAIN = """
from decisionsim import SweepCell

def simulate(rng, mean):
    if mean < 0:
        raise ValueError
    return {"draws": rng.normal(mean, size=5), "mean": mean, "label": "a"}

def fit(data: SweepCell, scale=1):
    assert list(data.rows()) == ["replicate", "mean", "label"]
    draws = data.rows("draws")["draws"]
    return {"estimate": draws.mean() * scale, "size": len(draws), "true": data.parameters["mean"]}
"""
FIRST = f"sweep -m task=model.simulate {ONE} out=sim"
SECOND = f"sweep -m task=model.fit task.data=sim replicates=1 {ONE} out=fit"


def assert_fitted(means):
    draws = decisionsim.load("sim", "draws").to_pandas().groupby("task.mean")["draws"]
    found = rows("fit")
    assert list(found["task.data.mean"]) == list(found["true"]) == means
    assert np.allclose(found["estimate"], draws.mean()) and list(found["size"]) == list(
        draws.size()
    )


@pytest.mark.filterwarnings("ignore:Complete")
def test_a_second_sweep_follows_the_first():
    write({"model.py": CHAIN})
    cli(f"{FIRST} task.mean=1,2 replicates=3")
    assert "computed 2 " in cli(SECOND)
    cli(f"{FIRST} task.mean=2.5 replicates=3")
    assert "computed 1 " in cli(SECOND)
    cli(f"{FIRST} task.mean=1 replicates=4")
    assert "computed 1 " in cli(SECOND)
    assert sorted(rows("fit")["size"]) == [15, 15, 20]
    edit("model.py", "size=5", "size=6")
    cli(f"{FIRST} task.mean=1,4 replicates=3")
    assert "computed 2 " in cli(SECOND)
    assert_fitted([1, 4])
    cli("publish fit --to public")
    shutil.rmtree("sim")
    cli("resume public --to again backend.workers=1")
    assert rows("again").equals(rows("fit"))
    assert decisionsim.debug("fit", "task.data.mean=4")["size"] == 18


@pytest.mark.long
def test_a_program_reads_each_cell_as_csv_files():
    script = """echo "{\\"rows\\": $(wc -l < $1), \\"last\\": $(tail -1 $2 | cut -d, -f3)}" """
    write({"model.py": CHAIN, "last.sh": script})
    second = f"sweep --command 'sh last.sh {{data:rows}} {{data:draws}}' data=sim {ONE} out=fit"
    for mean in (1, 2):
        cli(f"{FIRST} task.mean={mean} replicates=3")
        assert "computed 1 " in cli(second)
    found, draws = rows("fit"), decisionsim.load_array("sim", "draws")
    assert list(found["data.mean"]) == [1, 2] and list(found["rows"]) == [4, 4]
    assert list(found["last"]) == list(draws[:, -1, -1])


@pytest.mark.long
def test_each_cell_gets_a_search_of_its_own():
    loss = "def loss(data: SweepCell, x: float):\n    return (x - data.parameters['mean']) ** 2"
    write({"model.py": CHAIN + loss})
    search = "task=model.loss task.data=sim 'task.x=interval(0,10)' design=search minimise=value"
    search = f"sweep {search} samples=25 replicates=1 {ONE} out=fit"
    cli(f"{FIRST} task.mean=2,8 replicates=1")
    assert "task.data.mean=8" in cli(search)
    best = rows("fit").sort_values("value").groupby("task.data.mean")["task.x"].first()
    assert np.allclose(best, [2, 8], atol=0.5)
    assert "nothing was missing" in cli(search) and "nothing was missing" in cli("resume fit")


def test_only_a_sweep_that_has_ended_is_taken():
    write({"model.py": CHAIN})
    assert "not a sweep folder" in cli(SECOND, 2)
    cli(f"{FIRST} task.mean=-1,1 replicates=1", 1)
    keys = {"task": "model.fit", "task.data": Path("sim").absolute(), "backend.workers": 1}
    with warnings.catch_warnings(action="ignore"):
        decisionsim.run(keys, replicates=1, check="none", out="fit")
        assert_fitted([1])
    assert "its own folder" in cli(SECOND.replace("out=fit", "out=sim"), 2)
    shutil.rmtree("sim/shards")
    assert "finish sim first" in cli(SECOND, 2)
