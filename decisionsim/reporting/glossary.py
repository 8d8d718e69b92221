"""Readable names for config keys and outputs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

GROUPS = {"task": "Task", "agent": "Agent", "env": "Environment"}
GREEK = {
    name: unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}")
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "kappa", "lambda", "mu"),
        *("rho", "sigma", "tau", "phi", "omega"),
    )
}
WORDS = GREEK | {"believes": "believed"}
SHORT_WORDS = {"at", "by", "go", "in", "is", "no", "on", "to", "up"}
ACRONYMS = {"aic", "bic", "cv", "nll", "rt", "sd", "se", "mse", "rmse", "auc"}
VALUES = {"null": "not set", "true": "yes", "false": "no"}
_NUMBERS = re.compile(r"\[[-+.,\de]+\]")
_DOTTED_KEY = re.compile(r"\b(?:task|agent|env)(?:\.\w+)+")


def _in_words(name: str) -> str:
    words = [word for word in re.split(r"[._]", name) if word] or [name]
    if len(words) > 1 and words[0] in ("n", "num"):
        words[0] = "number of"
    return " ".join(w.upper() if w in ACRONYMS else WORDS.get(w, w) for w in words)


def _split(key: str) -> tuple[str, str]:
    group, _, rest = key.partition(".")
    return (group, rest) if rest and group in GROUPS else ("", key)


class Glossary:
    """Labels that were ``given``, and others made from the sweep's ``keys`` and outputs."""

    def __init__(self, given: Mapping[str, str] = {}, keys: Iterable[str] = ()) -> None:
        self.given, self.keys = dict(given), set(keys)
        self._uses = Counter(_split(key)[1] for key in self.keys)

    def label(self, key: str) -> str:
        """The label of a config key or an output."""
        if key in self.given or key in GROUPS:
            return (GROUPS | self.given)[key]
        group, name = _split(key)
        words = _in_words(name)
        if group and self._uses[name] > 1:
            return f"{GROUPS[group]}'s {words}"
        first = words.partition(" ")[0]
        is_symbol = len(first) < 3 and first not in SHORT_WORDS
        return words if is_symbol else words[0].upper() + words[1:]

    def readable(self, text: str) -> str:
        """``text`` with labels in place of the keys in it."""
        if text in self.keys or text in self.given:
            return self.label(text)
        return self.value(text)

    def value(self, text: str) -> str:
        """The label of a value. An agent's name, say, stays unless it was given one."""
        if text in self.given and text not in self.keys:
            return self.given[text]
        if _NUMBERS.fullmatch(text):
            return text[1:-1].replace(",", ", ")
        return VALUES.get(text) or _DOTTED_KEY.sub(lambda key: self._if_known(key[0]), text)

    def _if_known(self, key: str) -> str:
        return self.label(key) if key in self.keys else key
