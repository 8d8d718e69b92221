from pathlib import Path

import decisionsim
from decisionsim.testing import check_task

CONF = Path(__file__).parent / "conf"


def test_it_keeps_the_contract():
    check_task("task=NAME agent.alpha=0.1,0.5", config_dir=CONF)


def test_learning_pays(tmp_path):
    decisionsim.run("task=NAME agent.alpha=0,0.2 replicates=200", tmp_path, config_dir=CONF)
    result = decisionsim.compare(tmp_path, "reward", {"agent.alpha": 0.2}, {"agent.alpha": 0})
    assert result["low"][0].as_py() > 0
