"""A user's function that prints, fails, reads two files and returns a series."""

from pathlib import Path


def walk(rng, start: Path, steps=3):
    print("walking", steps)
    if steps < 0:
        raise ValueError("no way back")
    stride = int(next(Path().glob("stride.*")).read_text())
    path = int(start.read_text()) + stride * rng.integers(0, 2, steps).cumsum()
    return {"end": path[-1], "stride": stride, "far": path[-1] > 12, "note": "ok", "path": path}
