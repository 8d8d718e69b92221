import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")
os.environ["DECISIONSIM_CONFIG_DIR"] = os.devnull  # keep the developer's own profiles out


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In parallel, a file's tests stay together, so that its kernels are compiled once. Those that
    start Ray or use the one Slurm take turns, as they look for what they have left behind."""
    for item in items:
        is_cluster = item.path.parent.name == "clusters" or item.get_closest_marker("cluster")
        own = f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group("cluster" if is_cluster else own))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gridworld_data():
    folder = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "gridworld").absolute()
    if not (folder / "maps").exists():
        pytest.skip("DECISIONSIM_REFERENCE_DATA does not name a folder with gridworld/maps")
    return folder


@pytest.fixture(scope="session")
def foraging_data():
    folder = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "foraging").absolute()
    if not (folder / "digs.csv").exists():
        pytest.skip("DECISIONSIM_REFERENCE_DATA does not name a folder with foraging/digs.csv")
    return folder
