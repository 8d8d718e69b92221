"""Other people's simulators, and a notebook in a real kernel."""

import copy
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, rows

import decisionsim

pytestmark = pytest.mark.long


def swept(example, overrides):
    assert len(list(filter(None, (ROOT / "examples" / example).read_text().splitlines()))) < 9
    shutil.copy(ROOT / "examples" / example, ".")
    cli(f"sweep -m {overrides} replicates=4 backend.workers=1 out=out")
    return rows("out")


def test_a_gymnasium_environment():
    pytest.importorskip("gymnasium")
    found = swept("gymnasium/balance.py", "task=balance.balance task.gain=0,0.5")
    steps = found.groupby("task.gain")["steps"]
    assert steps.max()[0] < 100 < steps.min()[0.5]  # damping keeps the pole up
    assert steps.nunique()[0] > 1


def test_a_mesa_model():
    pytest.importorskip("mesa")
    found = swept("mesa/wealth.py", "task=wealth.wealth task.agents=20,50")
    course = decisionsim.load("out", "course").to_pandas()
    assert (course.loc[course["step"] == 0, "Gini"].abs() < 1e-12).all()  # all start equal
    assert list(course.loc[course["step"] == 20, "Gini"]) == list(found["gini"])
    assert found["gini"].between(0.2, 0.9).all() and found["gini"].nunique() > 4


def test_a_notebook(monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(Path("jupyter").absolute()))
    notebook = nbformat.read(ROOT / "examples/notebook/walk.ipynb", 4)
    _, constants, function, sweep, _ = notebook.cells
    again = [constants, function, sweep, constants, sweep]
    notebook.cells += [nbformat.v4.new_code_cell(copy.copy(each.source)) for each in again]
    notebook.cells[-2].source = constants.source.replace("20", "5")
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": "."}}).execute()

    first, unchanged, edited = (
        "".join(output.get("text", "") for output in notebook.cells[at].outputs) for at in (3, 7, 9)
    )
    assert "Replicates: " in first and "computed 100 replicates" in first
    assert "nothing was missing" in unchanged and "computed 100 replicates" in edited
    assert "Provenance" in notebook.cells[4].outputs[-1]["data"]["text/html"]
    with pytest.warns(UserWarning, match="2 cells of older code"):
        assert decisionsim.load("runs/walk", "path").num_rows == 100 * 5
