"""A Hydra app that leaves a file."""

from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig


@hydra.main(version_base=None, config_path=".", config_name="app")
def main(cfg):
    Path(HydraConfig.get().runtime.output_dir, "size.txt").write_text(f"size {cfg.size}")
    return {"area": cfg.size**2}


if __name__ == "__main__":
    main()
