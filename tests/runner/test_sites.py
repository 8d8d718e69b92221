"""Machines and sites that differ from the plain one, where no cluster is needed to show it."""

import errno
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from support import ROOT, TOY, cli, status, write

from decisionsim.backends import allocation
from decisionsim.backends.settings import backend_from
from decisionsim.backends.slurm import sizing
from decisionsim.common.errors import InputError, RunError
from decisionsim.contract.code import frozen
from decisionsim.engine import gpus
from decisionsim.engine.code_loading import load_model
from decisionsim.store.folder import Folder

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/user/me/session", "user/me/cpu.max": "400000 100000", "cpu.max": "max 100000"},
        {
            "own": "3:cpu,cpuacct:/user/me\n2:memory:/user/me",
            "cpu,cpuacct/user/cpu.cfs_quota_us": "400000",
            "cpu,cpuacct/user/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/user/me/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/user/me/cpu.cfs_period_us": "100000",
            "memory/user/me/memory.limit_in_bytes": "9223372036854771712",
        },
        {"own": "2:memory:/me", "memory/me/memory.limit_in_bytes": "1700000000"},
    ],
)
def test_a_quota_anywhere_above_the_process_counts(monkeypatch, tmp_path, files):
    write(files)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(allocation, "CGROUP", tmp_path)
    monkeypatch.setattr(allocation, "MEMBERSHIP", tmp_path / "own")
    assert allocation.workers() == 4


@pytest.mark.full
def test_a_real_cpu_quota():
    lines = Path("/proc/self/cgroup").read_text().split() if sys.platform == "linux" else []
    own = next((x.split(":")[2] for x in lines if x.split(":")[1] == "cpu"), None)
    if not own or not os.access(f"/sys/fs/cgroup/cpu{own}", os.W_OK) or allocation.cpus() < 2:
        pytest.skip("this needs root, two CPUs and version 1 of cgroups")
    user = Path(f"/sys/fs/cgroup/cpu{own}", f"decisionsim{os.getpid()}")
    (user / "session").mkdir(parents=True)
    try:
        (user / "cpu.cfs_quota_us").write_text((user / "cpu.cfs_period_us").read_text())
        enter = ["sh", "-c", f'echo $$ >{user}/session/cgroup.procs; exec "$@"', "-"]
        assert "1 CPUs" in cli("doctor", prefix=enter)
    finally:
        (user / "session").rmdir()
        user.rmdir()


@pytest.mark.parametrize(
    "settings, hours, tasks",
    [
        ({}, 0, 32),
        ({}, 2, 12),
        ({}, 0.001, 1),
        ({"cpus_per_task": 4}, 2, 3),
        ({"time": "2d"}, 2, 4),
        ({}, 1e5, 1000),
        ({"array_size": 7}, 2, 7),
    ],
)
def test_the_array_follows_the_estimate(settings, hours, tasks):
    assert sizing.wanted_tasks(backend_from({"name": "slurm", **settings}), 3600 * hours) == tasks


@pytest.mark.parametrize(
    "settings, hours, replicates, cards",
    [
        ({}, 0, 100_000, 1),
        ({}, 0, 900_000, 5),
        ({}, 0, 10**8, 32),
        ({}, 50, 100_000, 1),
        ({}, 0.1, 900_000, 1),
        ({"array_size": 7}, 0, 1_000, 7),
    ],
)
def test_a_gpu_sweep_asks_only_for_cards_that_it_can_fill(settings, hours, replicates, cards):
    backend = backend_from({"name": "slurm", **settings})
    assert sizing.wanted_tasks(backend, 3600 * hours, replicates) == cards


@pytest.mark.parametrize(
    "said",
    [
        "squeue: error: fetch_config: DNS SRV lookup failed\n"
        "squeue: fatal: Could not establish a configuration source",
        "squeue: error: 'far' can't be reached now, or it is an invalid entry for --cluster.",
    ],
)
def test_a_copied_folder_names_its_cluster_and_quotes_no_errors(monkeypatch, said):
    cli(f"sweep {TOY} out=out")
    shutil.rmtree("out/shards")
    Folder("out").add_record("jobs", {"name": "decisionsim-0", "cluster": "far", "rerun": []})
    for name in ("squeue", "scontrol"):
        write({f"bin/{name}": f'#!/bin/sh\necho "{said}" >&2; exit 1'})
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    shown = cli("status out")
    assert "the Slurm cluster far" in shown and "squeue" not in shown and "error" not in shown
    if "configuration" in said:  # as on a laptop with Slurm's commands
        assert "Work remains" in cli("status out --wait", code=1)
        assert "computed 10 replicates" in cli("resume out")


def test_a_full_cache_disk_is_named(monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    code = frozen.Code("m.f", "1", {"m.py": f"def f(): return {os.getcwd()!r}"})
    monkeypatch.setattr(frozen, "publish", full)
    with pytest.raises(RunError, match=r"^\S+ cannot write to its cache.*No space left.*CACHE_DIR"):
        load_model("f", code)


@pytest.mark.long
def test_a_sweep_does_without_a_cache_whose_disk_is_full():
    mount = "mount -t tmpfs -o size=4k none cache"
    write({"m.py": "def f(rng):\n    return rng.random()\n", "cache/empty": ""})
    if sys.platform != "linux" or subprocess.getstatusoutput(f"unshare -m {mount}")[0]:
        pytest.skip("a small file system needs root on Linux")
    enter = ["unshare", "-m", "sh", "-c", f'{mount} && echo >cache/filler && exec "$@"', "-"]
    cli("sweep task=m.f out=out", prefix=enter, env={"DECISIONSIM_CACHE_DIR": "cache"})
    assert status("out")["done"] == 10


def test_a_controller_that_is_down_and_a_stale_heartbeat(monkeypatch):
    cli(f"sweep {TOY} out=out")
    Folder("out").add_record("jobs", {"name": "decisionsim-0", "cluster": "far", "rerun": []})
    for name in ("squeue", "scontrol"):
        write({f"bin/{name}": "#!/bin/sh\necho Unable to contact slurm controller >&2; exit 1"})
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assert "Complete" in cli("status out --wait")
    assert "add backend=local" in cli("resume out", code=1)

    beat, read = Folder("out").add_record("running", {}), Path.read_text

    def stale(path, *arguments, **options):
        if path == beat:
            raise OSError(errno.ESTALE, "Stale file handle")
        return read(path, *arguments, **options)

    monkeypatch.setattr(Path, "read_text", stale)
    assert status("out")["running"]
    monkeypatch.setattr("time.sleep", lambda _: beat.unlink(missing_ok=True))
    assert "Complete" in cli("status out --wait")


def test_an_intel_mac_installs_and_works_without_ray(monkeypatch):
    def needed(**machine):
        wanted = map(Requirement, PROJECT["dependencies"])
        return [each for each in wanted if not each.marker or each.marker.evaluate(machine)]

    assert "ray" not in [x.name for x in needed(sys_platform="darwin", platform_machine="x86_64")]
    capped = needed(sys_platform="linux", platform_machine="x86_64")
    assert {"ray", "numba"} <= {x.name for x in capped if "999" not in x.specifier}
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("decisionsim.backends.ray.pool.sys", SimpleNamespace(modules={}, path=[]))
    assert "use backend=local" in cli(f"sweep {TOY} backend=ray out=out", code=2)
    assert not Path("out").exists()
    cli(f"sweep {TOY} out=out")


@pytest.mark.long
def test_ray_leaves_the_users_packages_in_sight():
    script = (
        "import site, subprocess, sys\n"
        "from decisionsim.backends.ray.adapter import quiet_ray, scratch_folder\n"
        "with scratch_folder() as scratch, quiet_ray(loopback=True, scratch=scratch):\n"
        "    subprocess.run([sys.executable, '-m', 'site', '--user-base'])"
    )
    variables = os.environ | {"HOME": os.getcwd()}
    shown = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert shown.startswith(os.getcwd())


@pytest.mark.parametrize(
    "toolkit, driver, card, message",
    [(13, 12, (8, 0), "supports CUDA 12"), (13, 13, (7, 0), "7.0"), (12, 13, (7, 0), None)],
)
def test_an_old_card_or_driver_is_refused_with_its_remedy(
    monkeypatch, toolkit, driver, card, message
):
    pytest.importorskip("numba_cuda")
    monkeypatch.setattr("numba.cuda.is_available", lambda: True)
    monkeypatch.setattr("numba.cuda.gpus", [SimpleNamespace(compute_capability=card)])
    monkeypatch.setattr("numba.cuda.cudadrv.runtime.get_version", lambda: (toolkit, 0))
    monkeypatch.setattr("numba.cuda.cudadrv.driver.get_version", lambda: (driver, 0))
    if message:
        with pytest.raises(InputError, match=f"{message}.*cu12 extra"):
            gpus.visible()
    else:
        assert gpus.visible() and "cu12" in PROJECT["optional-dependencies"]


def test_doctor_on_this_machine():
    assert "allow" in cli("doctor")
    assert "only backend keys" in cli("doctor task=beads", code=2)
