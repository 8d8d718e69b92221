"""What a worker does around each call: its generator, and the rows that it collects."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decisionsim.contract.seeding import shared_generator
from decisionsim.contract.task import Output
from decisionsim.engine.row_buffer import ROW_BYTES, RowBuffer

OUTPUTS = {
    "x": Output("float", min=0),
    "count": Output("int", optional=True),
    "word": Output("str", optional=True),
    "curve.y": Output("float", optional=True),
}
EXTRAS = {"count": 2**60 + 1, "word": "abc", "curve.y": [1.0, 2.0]}
CALLS = st.tuples(
    st.lists(st.sampled_from([-1.0, 0.5, 2.0]), min_size=1, max_size=3),
    st.sampled_from([(), ("count",), ("word", "curve.y")]),
    st.sampled_from([list, list, np.array]),
)


@pytest.mark.parametrize("key", [7, 2**62 + 5])
def test_every_cell_gets_numpys_own_generator_whatever_earlier_ones_did(key):
    def use(rng, children):
        seeds = rng.bit_generator.seed_seq
        seeds.generate_state(4, np.uint64)[:] = 0
        copied = pickle.loads(pickle.dumps(rng))
        drawn = [each.random() for each in (rng, copied, *rng.spawn(children))]
        return drawn, seeds.generate_state(3).tolist()

    for children in (0, 0, 2, 2, 0):
        ours, numpys = shared_generator(key, 3), np.random.default_rng([key, 3])
        assert use(ours, children) == use(numpys, children)


@given(st.lists(CALLS, max_size=6))
def test_any_mix_of_calls_gives_its_rows_and_blames_only_the_bad_ones(calls):
    answers, expected, refused = RowBuffer(OUTPUTS), [], []
    for position, (values, names, kind) in enumerate(calls):
        extras, numbers = {name: EXTRAS[name] for name in names}, range(5, 5 + len(values))
        rows = {name: [value] * len(values) for name, value in extras.items()}
        taken = answers.add(position, numbers, rows | {"x": kind(values)})
        assert taken == len(values) * (ROW_BYTES + (3 + 2 * 8 if "word" in names else 0))
        for number, x in zip(numbers, values, strict=True):
            row = {"cell_id": 100 + position, "replicate": number, "x": x}
            expected.append(dict.fromkeys(EXTRAS) | row | extras)
    ids = np.arange(100, 110, dtype=np.uint64)
    tables = answers.tables(ids, lambda at, numbers, _: refused.append((100 + at, *numbers)))
    assert [row for x in tables for row in x.to_pylist()] == [x for x in expected if x["x"] > 0]
    assert refused == [(x["cell_id"], x["replicate"]) for x in expected if x["x"] < 0]
