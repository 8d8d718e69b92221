"""What a newcomer types first is answered with what to type."""

import re
from pathlib import Path

import pytest
from support import cli

MODEL = "def simulate(rng, rate=0.1):\n    return dict.fromkeys('abcde', rate * rng.random())\n"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("task=model.py", "model.py is a file, not a function or class in it: .*model.simulate"),
        ("task=model", "for Name in your file model.py, write task=model.Name"),
        ("task=fit agent=Mine", "for Name in your file model.py, write agent=model.Name"),
        ("task=beads env.q=0.6, 0.7", "put no space between the values"),
        ("task=beads --replicates 10", "write a setting as key=value"),
        ("task=beads env.entropy=0.5", r"\(for task=beads\)"),
    ],
)
def test_a_mistake_gets_its_remedy(words, remedy):
    Path("model.py").write_text(MODEL)
    assert re.search(remedy, cli(f"sweep -m {words}", 2))


def test_the_summary_names_the_outputs_that_it_leaves_out():
    Path("model.py").write_text(MODEL)
    cli("sweep task=model.simulate backend.workers=1 out=out")
    assert "Further outputs, for --show: d, e\n" in cli("aggregate out")
    assert "Further outputs" not in cli("aggregate out --show e")
