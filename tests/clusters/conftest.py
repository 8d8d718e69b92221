import os
import shutil
import subprocess
from pathlib import Path

import pytest
from slurm_support import tasks
from support import has_test_slurm, until

import decisionsim


@pytest.fixture
def slurm(tmp_path):
    if not has_test_slurm():
        pytest.skip('no test Slurm: run .ci/slurm-sandbox start; eval "$(.ci/slurm-sandbox env)"')
    path = os.environ["PATH"]
    yield
    with pytest.MonkeyPatch.context() as plain:
        plain.setenv("PATH", path)
        for folder in Path(tmp_path).glob("*/jobs"):
            decisionsim.cancel(folder.parent)
        until(lambda: not tasks("PD,R,CG"))


@pytest.fixture
def namespaces():
    """The names of three hosts, 10.77.0.1 to 3, on a bridge with no route to anywhere else."""
    probe = ["unshare", "-n", "true"]
    if not shutil.which("ip") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("network namespaces need root on Linux, and iproute2")
    names = [f"ds{os.getpid()}-{number}" for number in range(3)]

    def ip(number, line):
        subprocess.run(["ip", "-n", names[number], *line.split()], check=True)

    try:
        for number, name in enumerate(names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            ip(number, "link set lo up")
            if number == 0:
                ip(0, "link add net type bridge")
            else:
                ip(0, f"link add to{number} type veth peer name net netns {name}")
                ip(0, f"link set to{number} master net up")
            ip(number, f"addr add 10.77.0.{number + 1}/24 dev net")
            ip(number, "link set net up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)
