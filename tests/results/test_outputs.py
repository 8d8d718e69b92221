"""What a task declares about its outputs."""

import numpy as np
import pytest

from decisionsim import InputError, Output
from decisionsim.contract.task import check_outputs
from decisionsim.engine.columns import Chunk, table_of

BIG = 2**60 + 1


@pytest.mark.parametrize("kind", ["double", float, "Float"])
def test_an_unknown_type_is_refused(kind):
    with pytest.raises(InputError, match="names no type"):
        Output(kind)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"x": Output("float", weight="cont"), "count": Output("int")}, "did you mean count"),
        ({"x": Output("float", weight="name"), "name": Output("str")}, "no numeric output"),
        ({"x": Output("float", weight="t.n"), "t.n": Output("int")}, "no numeric output"),
        ({"step": Output("int", index=True)}, "index=True"),
        ({"x": "float"}, "declare the output x"),
    ],
)
def test_outputs_that_do_not_fit_together_are_refused(outputs, message):
    with pytest.raises(InputError, match=message):
        check_outputs(outputs)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_large_optional_integer_is_exact(gap):
    outputs = {"x": Output("int", optional=True), "t.x": Output("int", optional=True)}
    rows = {"x": [BIG, gap, -BIG], "t.x": [[BIG, gap], [], np.array([BIG])]}
    table = table_of([Chunk(3, rows)], outputs)
    assert table["x"].to_pylist() == [BIG, None, -BIG]
    assert table["t.x"].to_pylist() == [[BIG, None], [], [BIG]]


def test_a_value_outside_the_declared_range_is_refused():
    with pytest.raises(ValueError, match="outside -1 to 1"):
        table_of([Chunk(1, {"r": [1.5]})], {"r": Output("float", min=-1, max=1)})
