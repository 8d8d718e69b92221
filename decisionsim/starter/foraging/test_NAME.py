from pathlib import Path

import decisionsim
from decisionsim.testing import check_task

CONF = Path(__file__).parent / "conf"


def test_it_keeps_the_contract():
    check_task("task=foraging agent=NAME", config_dir=CONF)


def test_a_higher_share_leaves_sooner(tmp_path):
    decisionsim.run("task=foraging agent=NAME agent.share=0.1,0.5", tmp_path, config_dir=CONF)
    result = decisionsim.compare(tmp_path, "prt", {"agent.share": 0.5}, {"agent.share": 0.1})
    assert result["high"][0].as_py() < 0
