"""The config tree and the other data files are found however the package is installed."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.full
PARTS = ("decisionsim", "conf", "pyproject.toml", "README.md", "LICENSE")
USE = (
    "import sys, decisionsim\nfrom decisionsim.new import main as new\n"
    "from decisionsim.report import main as report\n"
    "assert decisionsim.__file__.startswith(sys.argv[1]), decisionsim.__file__\n"
    "decisionsim.run('task=foraging agent=mvt env=participants env.data=example', 'out')\n"
    "assert report(['out']) == new(['mine']) == 0\n"
    "decisionsim.run('task=mine', 'out', config_dir='mine/conf')"
)


def pip(*words):
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *words, *offline], check=True)


@pytest.fixture
def clone():
    Path("clone").mkdir()
    for name in PARTS:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, f"clone/{name}")
    return Path("clone").absolute()


@pytest.mark.parametrize(
    ("options", "where", "imported"),
    [([], ".", "venv"), ([], "clone", "clone"), (["--editable"], ".", "clone")],
    ids=["plain", "plain, inside the clone", "editable"],
)
def test_an_install_works(clone, options, where, imported, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    (packages,) = Path("venv/lib").glob("*/site-packages")
    # A path in a .pth file lends our dependencies, but not the editable install among them.
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    python = Path("venv/bin/python").absolute()
    pip("--python", python, "install", "--ignore-installed", *options, clone)
    subprocess.run([python, "-c", USE, Path(imported).absolute()], cwd=where, check=True)


def test_the_wheel_holds_every_file_under_one_name(clone):
    wanted = {
        f"{prefix}{path.relative_to(clone).as_posix()}"
        for folder, prefix in (("decisionsim", ""), ("conf", "decisionsim/"))
        for path in (clone / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    pip("wheel", clone)
    names = zipfile.ZipFile(next(Path().glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == wanted
