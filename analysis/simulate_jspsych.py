"""Write what an online study leaves: a jsPsych file for each of 12 simulated learners.

python analysis/simulate_jspsych.py data
"""

import json
import sys
from pathlib import Path

import numpy as np


def session(alpha: float, rng: np.random.Generator) -> list[dict[str, object]]:
    """Instructions, 5 practice trials and two blocks of 60, with a row for each screen."""
    rows: list[dict[str, object]] = [{"stimulus": "<p>Press f or j</p>", "response": " "}]
    for block, size in ("practice", 5), ("cards", 60), ("doors", 60):
        values = np.zeros(2)
        for trial in range(size):
            choice = int(rng.random() < 1 / (1 + np.exp(4 * (values[0] - values[1]))))
            won = bool(rng.random() < (0.8 if choice == trial // 20 % 2 else 0.2))
            is_late = rng.random() < 0.02
            values[choice] += 0 if is_late else alpha * (won - values[choice])
            answer = {"response": "fj"[choice], "rt": int(rng.integers(300, 1200))}
            rows.append({"task": "pick", "block": block, **({} if is_late else answer)})
            rows.append({"task": "feedback", "stimulus": "win.png" if won else "loss.png"})
    plugin = {"trial_type": "html-keyboard-response", "response": None, "rt": None}
    return [{"trial_index": index, **plugin, **row} for index, row in enumerate(rows)]


def main(folder: Path) -> None:
    """Write the sessions, and a table of the participants."""
    folder.mkdir(exist_ok=True)
    rng, people = np.random.default_rng(0), ["participant_id\tgroup\tage"]
    for number in range(1, 13):
        group, alpha = ("control", 0.5) if number % 2 else ("patient", 0.2)
        (folder / f"p{number:02}.json").write_text(json.dumps(session(alpha, rng)))
        people.append(f"p{number:02}\t{group}\t{rng.integers(18, 70)}")
    (folder / "participants.tsv").write_text("\n".join(people) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
