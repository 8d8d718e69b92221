"""The report's comparisons, a user's own study, and the report in Python."""

import html
import os
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import make_up, own_noise
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import cli

import decisionsim
from decisionsim.reporting import Claim, Estimate, Table

STUDY = """
from helper import NAME
from decisionsim.reporting import Claim, Estimate, Figure, Note, plots

TITLE = "<b>Mine</b>"

def broken():
    yield Note("Before the fault.")
    raise KeyError("oops")

def findings(sweep):
    table = sweep.summary(["env.level"], ["value"])
    figure, (axis,) = plots.panels()
    plots.lines(axis, table, "env.level")
    yield Figure(NAME, "Value", "By level.", figure, table)
    yield broken()
    yield Claim("It is positive", Estimate.mean(sweep.frame(["value"])["value"]))
"""


def fill(rows):
    return rows.assign(value=5 + own_noise(rows), rare=own_noise(rows, 7))


def test_all_pairs_are_compared_and_corrected_for_their_number():
    rows = make_up("agent=a,b,deep agent.depth=1,2 replicates=9", fill)
    make_up("agent=a env.level=3 replicates=2", fill)
    cli("report out --compare value,rare")
    found = pd.read_csv("out/report/lab_comparison.csv")
    agents = [part for _, part in rows.groupby(["agent", "agent.depth"], dropna=False)]
    p = [
        stats.ttest_rel(a[output], b[output]).pvalue
        for output in ("value", "rare")
        for a, b in combinations(agents, 2)
    ]
    np.testing.assert_allclose(found[["p", "p_holm"]].T, [p, multipletests(p, method="holm")[1]])
    assert tuple(found.loc[5, ["agent", "against"]]) == ("deep, depth 1", "deep, depth 2")
    assert "env.level=3" in Path("out/report/index.html").read_text()
    assert "did you mean value" in cli("report out --compare valeu", code=2)


@pytest.mark.parametrize("name", ["figures", "code/figures.py"])
def test_a_users_study_adds_figures_and_claims(name):
    make_up("env.level=0,1 replicates=5", fill)
    (place := Path(name).parent).mkdir(exist_ok=True)
    (place / "figures.py").write_text(STUDY)
    (place / "helper.py").write_text("NAME = 'own'")
    assert "broken (figures.py, line 9): KeyError: 'oops'" in cli(f"report out --study {name}")
    page = Path("out/report/index.html").read_text()
    assert "&lt;b&gt;Mine" in page and "Before the fault." in page
    assert len(pd.read_csv("out/report/own.csv")) == 2 and Path("out/report/own.pdf").exists()
    (card,) = Path("out/report").glob("scorecard_*.csv")
    assert list(pd.read_csv(card)["verdict"]) == ["same sign"]


def test_no_study_runs_unless_it_is_named():
    make_up("replicates=2", fill)
    for name in ("out/study.py", "out/lab.py", "lab.py", "empty.py"):
        Path(name).write_text("" if name == "empty.py" else "open('ran', 'w')")
    cli("report out")
    assert not Path("ran").exists()
    assert "No module named 'absent'" in cli("report out --study absent", code=2)
    assert "needs a function findings" in cli("report out --study empty", code=2)


def test_the_report_in_python():
    def mine(sweep):
        yield Claim("Exact", Estimate.exact(1))
        yield Table("means", "Means", "", sweep.means().groupby("agent")["value"].mean())

    make_up("replicates=2", fill)
    page = decisionsim.report("out", study=mine)
    assert page == Path("out/report/index.html") and os.path.isfile(page)
    assert list(pd.read_csv(page.parent / "means.csv")) == ["agent", "value"]
    assert html.escape("<td>Exact</td>") in page._repr_html_()
    assert page.parent._repr_html_() is None
