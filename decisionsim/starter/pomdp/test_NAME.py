from pathlib import Path

import decisionsim
from decisionsim.testing import check_task

CONF = Path(__file__).parent / "conf"


def test_it_keeps_the_contract():
    check_task("task=pomdp env=NAME agent.simulations=100", config_dir=CONF)


def test_it_pays_to_expect_wear(tmp_path):
    grid = "task=pomdp env=NAME agent.believes.wear=0,0.02 replicates=50"
    decisionsim.run(grid, tmp_path, config_dir=CONF)
    wary, carefree = {"agent.believes.wear": 0.02}, {"agent.believes.wear": 0}
    assert decisionsim.compare(tmp_path, "discounted_return", wary, carefree)["low"][0].as_py() > 0
