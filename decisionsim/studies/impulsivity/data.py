"""Picking cells, and setting the impulsive agent against the non-impulsive one."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from decisionsim.reporting import Estimate, Sweep, at_setting
from decisionsim.stats.inference import Comparison, compare_samples

PATIENT = 0.99
AGENTS = ("impulsive (I)", "non-impulsive (NI)")
FORCED_GUESS = -math.inf
"""Stands for a null ``agent.last_draw_value``, which every setting would otherwise match."""

Setting = Mapping[str, object]
_REPLICATE = ["seed", "replicate"]


class ImpulsivityData:
    """The finished cells of one task. Replicates are indexed by seed and number."""

    def __init__(self, sweep: Sweep, task: str) -> None:
        self.sweep, self.task = sweep, task
        self._cells = sweep.means(task).dropna(subset="mean_reward")
        self._read: dict[tuple[object, ...], pd.DataFrame] = {}
        if task == "beads":
            rules = {"agent.last_draw_value": FORCED_GUESS, "env.last_tie": "coin"}
            columns = self._cells.columns.union(list(rules), sort=False)
            kinds = {"agent.last_draw_value": float, "env.last_tie": object}
            self._cells = self._cells.reindex(columns=columns).astype(kinds).fillna(rules)

    def cells(self, setting: Setting) -> pd.DataFrame:
        """The cells at a setting."""
        return at_setting(self._cells, setting)

    def along(self, setting: Setting, key: str, output: str) -> pd.DataFrame:
        """A row for each replicate, and a column for each value of ``key``."""
        cells = self.cells(setting).index.to_numpy()
        if not len(cells):
            return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []], names=_REPLICATE))
        if (request := (key, output, *cells)) not in self._read:
            rows = self.sweep.frame([*_REPLICATE, key, output], cells=cells)
            values = rows.astype({output: float}).groupby([*_REPLICATE, key])[output].first()
            self._read[request] = values.unstack()
        return self._read[request]

    def pair(self, setting: Setting, gamma: float, output: str) -> tuple[pd.Series, pd.Series]:
        """The replicates of I and of NI, as far as both have them."""
        both = self.along(setting, "agent.gamma", output).reindex(columns=[gamma, PATIENT]).dropna()
        return both[gamma], both[PATIENT]

    def compare(self, setting: Setting, gamma: float, output: str) -> Comparison | None:
        """The t-test of I, whose discount factor is ``gamma``, against NI; None without data."""
        first, second = self.pair(setting, gamma, output)
        if len(first) < 2:
            return None
        return compare_samples(first, second, paired=self.sweep.same_trials(self.task))

    def mean(self, values: pd.Series, output: str) -> Estimate:
        """The mean of an output's values, with its interval cut to the output's range."""
        return Estimate.mean(values).within(*self.sweep.outputs(self.task)[output].limits)

    def differences(self, setting: Setting, keys: Sequence[str]) -> pd.DataFrame:
        """I minus NI in mean reward, for each ``agent.gamma`` and combination of ``keys``.

        Exact cells are preferred. They also give ``sd``, the pooled SD of one trial's reward.
        """
        cells = (
            self.cells(setting)
            .sort_values("task.exact")
            .drop_duplicates(["agent.gamma", *keys], keep="last")
            .reindex(columns=["agent.gamma", *keys, "mean_reward", "sd_reward"])
        )
        patient = cells[cells["agent.gamma"] == PATIENT].drop(columns="agent.gamma")
        both = cells[cells["agent.gamma"] < PATIENT].merge(
            patient, on=list(keys), suffixes=("", "_ni")
        )
        return both.assign(
            difference=both["mean_reward"] - both["mean_reward_ni"],
            sd=((both["sd_reward"] ** 2 + both["sd_reward_ni"] ** 2) / 2) ** 0.5,
        ).drop(columns=["sd_reward", "sd_reward_ni"])
