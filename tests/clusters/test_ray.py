"""Against real Ray: embedded, and a cluster of three hosts in network namespaces of our own."""

import ipaddress
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import yaml
from support import FAULTY, ROOT, TOY, calls, cli, failed, finish, start, status, stored, until

import decisionsim

GRID = f"sweep {TOY} agent=walker,echo env.site=range(4) env.offset=offset.txt replicates=25"
HEAD = "10.77.0.1"
pytestmark = pytest.mark.long


@pytest.fixture
def whole():
    Path("offset.txt").write_text("5")
    cli(f"{GRID} out=whole")
    return decisionsim.load("whole")


def slowly(seconds):
    return {"TOY_SECONDS": str(seconds), "TOY_LOG": str(Path("log").absolute())}


def scratch_folders():
    return {
        path for parent in ("/tmp", tempfile.gettempdir()) for path in Path(parent).glob("dsray*")
    }


def test_embedded_ray_stays_on_loopback_and_leaves_nothing(whole):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    Path("home").mkdir()
    before = scratch_folders()
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=bind,connect,sendto,sendmsg",
    ]
    cli(f"{GRID} backend=ray out=out", prefix=trace, env={"HOME": str(Path("home").absolute())})
    assert decisionsim.load("out").equals(whole)
    text = Path("trace").read_text()
    addresses = [
        ipaddress.ip_address(x)
        for x in re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', text)
    ]
    assert "bind(" in text and len(addresses) > 10
    assert all((getattr(x, "ipv4_mapped", None) or x).is_loopback for x in addresses), set(
        addresses
    )
    assert scratch_folders() <= before
    assert not Path("home/.ray").exists()


def test_a_killed_actor_ctrl_c_and_a_killed_driver(whole):
    before = scratch_folders()
    line = f"{GRID} backend=ray backend.workers=2 out=out"
    process = start(line, env=slowly(0.2), start_new_session=True)
    until(lambda: calls("log")["pid"].nunique() == 2)
    actor = psutil.Process(int(calls("log")["pid"][0])).parent()
    assert "Actor" in " ".join(actor.cmdline())
    actor.kill()
    until(lambda: calls("log")["pid"].nunique() == 3)
    os.killpg(process.pid, signal.SIGINT)
    finish(process, 130)
    assert scratch_folders() <= before

    kept = stored("out")
    process = start(line, env=slowly(0.2))
    until(lambda: stored("out") > kept)
    process.kill()
    process.wait()
    actors = calls("log")["pid"].unique()
    until(lambda: not any(Path("/proc", pid, "exe").exists() for pid in actors))
    process.communicate()

    kept = stored("out")
    Path("log").unlink()
    cli("resume out backend=ray", env=slowly(0))
    assert calls("log")["count"].sum() == 200 - kept
    assert decisionsim.load("out").equals(whole)
    assert scratch_folders() <= before


@pytest.mark.full
def test_the_python_api_can_start_ray_twice():
    script = (
        "import os, decisionsim\nhome = os.environ['HOME']\n"
        "for count in (2, 4):\n"
        "    decisionsim.run(f'task=beads backend=ray replicates={count}', 'out')\n"
        "assert os.environ['HOME'] == home"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    assert decisionsim.load("out").num_rows == 4


def test_failures_hangs_and_output_belong_to_their_replicates():
    grid = f"sweep {FAULTY} task=many backend=ray backend.workers=2 task.at=[7]"
    cli(f"{grid} task.how=raise,die,freeze,print,pool timeout=5s out=out", code=1, env={})
    assert failed("out") == [[7]] * 3 and status("out")["done"] == 47
    assert "python 7\nc 7" in cli("logs out task.how=print 7")


@pytest.mark.full
def test_a_hang_is_named_and_passed_and_its_subprocesses_end_with_the_sweep():
    grid = f"sweep {FAULTY} task=many task.site=range(10) task.how=spawn task.sites=[3]"
    process = start(f"{grid} backend=ray backend.workers=1 out=out", env={"STRAY": "1"})
    try:
        until(lambda: stored("out") == 90 and "(task.site=3)" in cli("status out"), 300)
    finally:
        process.terminate()
    finish(process, 130)
    pids = [path.name[3:] for path in Path().glob("pid*")]
    assert len(pids) >= 3 and not failed("out")
    until(lambda: not any(Path("/proc", pid, "exe").exists() for pid in pids))


def test_an_unreachable_address_fails_and_leaves_the_folder_resumable(whole):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        printed = cli(f"{GRID} backend=ray backend.address={address} out=out", code=1)
    assert f"no Ray head answers at {address}: Connection refused" in printed
    cli("resume out")
    assert decisionsim.load("out").equals(whole)


class Hosts:
    def __init__(self, names):
        self.names = names
        self.variables = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "PYTHON": sys.executable}
        self.processes = []

    def prefix(self, number):
        return ["ip", "netns", "exec", self.names[number]]

    def node(self, number, script, *arguments, hide=()):
        """Each node is a process tree of its own, to which the folders ``hide`` look empty."""
        mounts = "".join(f"mount -t tmpfs none {folder} && " for folder in hide)
        alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"] * bool(hide)
        command = [*self.prefix(number), *alone, "sh", "-c", f'{mounts}exec "$@"', "-"]
        command += [str(ROOT / "launch" / script), *arguments]
        variables = {
            "TOY_NODE": str(number),
            "DECISIONSIM_CACHE_DIR": str(Path(f"cache{number}").absolute()),
        }
        with open(f"node{number}.log", "w") as log:
            environment = os.environ | self.variables | slowly(0.25) | variables
            self.processes.append(
                subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            )
        until(
            lambda: (
                "block forever" in Path(f"node{number}.log").read_text()
                or self.processes[-1].poll()
            )
        )
        assert self.processes[-1].poll() is None, Path(f"node{number}.log").read_text()
        return self.processes[-1]

    def close(self):
        for process in self.processes[1:]:
            process.kill()
        for process in self.processes:
            process.terminate()
            process.wait(60)


@pytest.fixture
def hosts(namespaces):
    with closing(Hosts(namespaces)) as made:
        yield made


@pytest.mark.full
def test_a_cluster_without_a_shared_disk_loses_a_node_and_gains_one(hosts, whole):
    Path("driver").mkdir()
    shutil.copy("offset.txt", "driver")
    hide = [Path("driver").absolute(), ROOT / "tests" / "toy", "/dev/shm"]
    hide += [tempfile.mkdtemp(dir="/tmp")]  # Ray's own files, which a killed node cannot remove
    before = scratch_folders()
    hosts.node(0, "ray_head.sh", HEAD, "--num-cpus=0")
    assert not any(path.stat().st_mode & 0o077 for path in scratch_folders() - before)
    hosts.variables["TMPDIR"] = hide[-1]
    first = hosts.node(
        1, "ray_worker.sh", f"{HEAD}:6379", "--num-cpus=1", "--node-ip-address=10.77.0.2", hide=hide
    )
    line = f"{GRID} backend=ray backend.address={HEAD}:6379 out=out"
    token = {"RAY_AUTH_TOKEN": hosts.variables["RAY_AUTH_TOKEN"]}

    refusal = cli(
        line, code=1, prefix=hosts.prefix(0), cwd="driver", env={"RAY_AUTH_TOKEN": "wrong"}
    )
    assert "cannot use Ray" in refusal and "token" in refusal.lower()

    process = start(line, prefix=hosts.prefix(0), cwd="driver", env=token)
    until(lambda: len(calls("log")) > 2)
    hosts.node(
        2, "ray_worker.sh", f"{HEAD}:6379", "--num-cpus=1", "--node-ip-address=10.77.0.3", hide=hide
    )
    until(lambda: set(calls("log")["node"]) == {"1", "2"})
    first.kill()
    assert stored("driver/out") < 200
    finish(process)
    assert decisionsim.load("driver/out").equals(whole)
    os.rmdir(hide[-1])


@pytest.mark.full
def test_an_autoscaler_adds_nodes_to_a_head_without_cpus(hosts, whole):
    worker = {"CPU": 1, "object_store_memory": 100_000_000}
    provider = {"type": "fake_multinode", "gcs_address": f"{HEAD}:6379", "use_node_id_as_ip": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    config = {
        "cluster_name": "test",
        "provider": provider,
        "max_workers": 2,
        "idle_timeout_minutes": 5,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        **{key: {} for key in ("auth", "file_mounts")},
        **{f"{key}_commands": [] for key in ("worker_setup", "worker_start_ray")},
        "cluster_synced_files": [],
    }
    Path("scaling.yaml").write_text(yaml.safe_dump(config))
    hosts.variables |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    hosts.variables["RAY_enable_autoscaler_v2"] = "0"
    scaling = f"--autoscaling-config={Path('scaling.yaml').absolute()}"
    head = psutil.Process(hosts.node(0, "ray_head.sh", HEAD, "--num-cpus=0", scaling).pid)
    try:
        line = f"{GRID} backend=ray backend.address={HEAD}:6379 out=out"
        token = {"RAY_AUTH_TOKEN": hosts.variables["RAY_AUTH_TOKEN"]}
        finish(start(line, prefix=hosts.prefix(0), env=token), timeout=240)
    finally:
        for process in head.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert calls("log")["pid"].nunique() == 2 and decisionsim.load("out").equals(whole)
