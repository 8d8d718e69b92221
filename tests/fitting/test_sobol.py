from pathlib import Path

import numpy as np

from decisionsim.fitting import sobol


def test_kept_points_are_the_sequences_own_even_after_damage(monkeypatch):
    monkeypatch.setattr(sobol, "cache_folder", Path)
    points = sobol.sobol_points.__wrapped__
    expected = [[0.5, 0.5], [0.75, 0.25], [0.25, 0.75]]
    assert points(2, 3).tolist() == points(2, 3).tolist() == expected
    (kept,) = Path("sobol").iterdir()
    whole, quarter = kept.read_bytes(), np.float64(0.25).tobytes()
    for damaged in (b"", whole[:100], whole.replace(quarter, bytes(8))):
        kept.write_bytes(damaged)
        assert points(2, 3).tolist() == expected
