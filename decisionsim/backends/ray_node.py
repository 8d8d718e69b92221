"""Run one node of a Ray cluster until it is told to stop: `ray start --block`, made quiet.

  python -m decisionsim.backends.ray_node --head --node-ip-address=IP --port=6379
  python -m decisionsim.backends.ray_node --address=HEAD:6379

Other options go to `ray start`. CPUs and memory follow the allocation. Every node and the driver
need the same token: RAY_AUTH_TOKEN, or the file that `ray get-auth-token --generate` writes.
"""

import os
import sys
from pathlib import Path

from decisionsim.backends import allocation
from decisionsim.backends.ray.adapter import is_loopback, quiet_ray, run_node, scratch_folder
from decisionsim.backends.ray.pool import OBJECT_STORE_BYTES
from decisionsim.common import cli


@cli.command
def main(arguments: list[str]) -> int:
    """Run a head or a worker node, with Ray's files in a private temporary folder."""
    parser = cli.Parser("ray node", __doc__)
    parser.add_argument("--head", action="store_true")
    parser.add_argument("--address")
    parser.add_argument("--node-ip-address")
    known, _ = parser.parse_known_args(arguments)
    host = known.node_ip_address if known.head else (known.address or "").rpartition(":")[0]
    if not host:
        parser.error("give --head with --node-ip-address, or --address=HOST:PORT")
    variables = {}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        variables["RAY_AUTH_TOKEN_PATH"] = str(Path.home() / ".ray" / "auth_token")
    options = [f"--num-cpus={allocation.workers()}", f"--object-store-memory={OBJECT_STORE_BYTES}"]
    if limit := allocation.memory():
        options.append(f"--memory={limit}")
    with (
        scratch_folder() as scratch,
        quiet_ray(loopback=is_loopback(host), scratch=scratch, variables=variables),
    ):
        if known.head:
            options += ["--include-dashboard=false", "--disable-usage-stats"]
        # Ray opens its folder to all users, so that goes inside our private one.
        run_node(["--block", f"--temp-dir={scratch}/ray", *options, *arguments])
    return 0


if __name__ == "__main__":
    sys.exit(main())
