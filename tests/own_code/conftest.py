import os
import sys

import pytest


@pytest.fixture(autouse=True)
def hydras_own_command_line(monkeypatch, tmp_path_factory):
    """Tests compare with ``python app.py``, whose help text the argparse of Python 3.14 refuses.

    The repair reaches neither this process nor workers, so sweeps are tested without it.
    """
    if sys.version_info[:2] == (3, 14):
        folder = tmp_path_factory.mktemp("repair")
        repair = "import argparse\nargparse.ArgumentParser._check_help = lambda *_: None"
        (folder / "sitecustomize.py").write_text(repair)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
