"""Reading a picture as a map, in which dark pixels are blocked."""

from pathlib import Path

import numpy as np

from decisionsim.common.arrays import Bools
from decisionsim.common.errors import InputError

SUFFIXES = (".png", ".bmp", ".gif", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".pbm", ".pgm")
_NOISE = 32  # grey levels by which a blank picture may vary


def read_dark(path: Path) -> Bools:
    """``[row, column]``, top row first: whether a pixel is darker than mid-grey."""
    from PIL import Image

    try:
        with Image.open(path) as picture:
            if picture.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them
                levels = np.asarray(picture)
                grey = np.where(levels == picture.info.get("transparency", -1), 255, levels / 256)
            elif picture.mode == "F":
                levels = np.asarray(picture)
                grey = levels * (255 if levels.max() <= 1 else 1)
            else:
                paper = Image.new("RGBA", picture.size, "white")  # transparent is open
                grey = np.asarray(
                    Image.alpha_composite(paper, picture.convert("RGBA")).convert("L")
                )
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None
    dark: Bools = grey < 128
    if (dark.all() and np.ptp(grey) > 0) or (not dark.any() and np.ptp(grey) > _NOISE):
        raise InputError(
            f"{path} shows something, but all of it is {'darker' if dark.all() else 'lighter'} "
            "than mid-grey: make blocked parts black and open parts white"
        )
    return dark
