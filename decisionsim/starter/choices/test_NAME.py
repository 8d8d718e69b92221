import pytest
from NAME import Sticky

import decisionsim


def test_without_stickiness_it_is_q_learning(tmp_path):
    fixed = {"agent.fix.stickiness": 0}
    fits = decisionsim.fit([Sticky, "q_learning"], "example", fixed, out=tmp_path)
    nll = fits.pivot(index="participant", columns="agent", values="nll")
    assert list(nll["sticky"]) == pytest.approx(list(nll["q_learning"]), abs=1e-3)
