"""A plan's parameter sets, kept by column, against a plain list of them."""

import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from decisionsim.store.parts import Part, Parts

values = st.sampled_from([None, 0, 1, 1.0, True, "1", [1], [1.0], {"a": 1}])
parts = st.builds(
    Part, st.sampled_from("ab"), st.dictionaries(st.sampled_from("xy"), values), st.just("")
)


@given(st.lists(parts, min_size=1, max_size=12), st.lists(st.integers(0, 99), max_size=8))
def test_every_value_comes_back_in_its_type(listed, picks):
    made, picks = Parts(listed), [pick % len(listed) for pick in picks]
    for stored in (made.to_json(), listed):
        read = Parts.from_json(json.loads(json.dumps(stored)))
        assert repr(list(read)) == repr([made[at] for at in range(len(made))]) == repr(listed)
        assert repr(list(read.take(np.array(picks, int)))) == repr([listed[at] for at in picks])
