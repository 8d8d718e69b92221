"""Taking secrets, absolute paths, and the names of users and hosts out of a folder's data.

``Redactor`` shortens whatever may be a path in a message. Data and code must stay as they are
wherever they can, so the rules here are narrower: /ba/ is a phoneme, and /dev/null is no one's.
"""

import base64
import builtins
import io
import pickletools
import re
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

_PATH = re.compile(
    r"""(?:(?<![\w./~)\]}*-])|(?<=file://)|(?<=\\[nt]))(?:/[\w.][\w.@+%=~-]*){2,}/?"""
)
_SYSTEM_ROOTS = {"bin", "dev", "etc", "lib", "proc", "sbin", "sys", "usr"}
_PRIVATE_ROOTS = {"home", "Users", "root", "scratch", "tmp"}
_URL = re.compile(r"https?://[!-~]+")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@(?:[A-Za-z\d-]+\.)+[A-Za-z]{2,}\b")
_SECRET_KEY = (
    r"(?:(?i:passw(?:or)?d|credentials?|(?:api|access|secret|private)_?key|jwt"
    r"|(?:api|app|access|auth|bearer|client|refresh)[_-]?(?:token|secret))|TOKEN|SECRET)"
)
_DOUBTFUL_KEY = r"(?i:token|secret)"
"""These name stimuli too, so only a value that looks like a key is taken for a secret."""
_LIKE_A_KEY = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}|[A-Za-z]{30}")
_ANY_KEY = rf"(?:({_SECRET_KEY})|{_DOUBTFUL_KEY})"
_QUOTED_SECRET = re.compile(rf"""{_ANY_KEY}['"]?\s*[:=]\s*['"]([^\s'"${{]{{6,}})['"]""")
_BARE_SECRET = re.compile(rf"""{_ANY_KEY}(?:=|: )([^\s'"$,;&\\{{\[][^\s'",;&\\\]]{{5,}})""")
_URL_SECRET = re.compile(r"://[^\s/:@]+:([^\s/@${]{4,})@")
_NOBODY = {"root", "user", "admin", "runner", "ubuntu", "localhost", "shared"}


def secrets_in(text: str, *, is_code: bool = False) -> list[str]:
    """The values that ``text`` gives to names such as ``password``; in code, the quoted ones."""
    pairs = _QUOTED_SECRET.findall(text) + ([] if is_code else _BARE_SECRET.findall(text))
    return [x for key, x in pairs if key or _LIKE_A_KEY.search(x)] + _URL_SECRET.findall(text)


class Anonymiser:
    """Replaces ``secrets``, ``users`` and ``hosts``. Paths below ``roots`` are known to be private.

    A name that is one of the sweep's ``words``, as the host tiger beside env=tiger, has to stay.
    Each method is told ``where`` its value lies, and notes that place in these sets.
    """

    def __init__(
        self,
        secrets: Iterable[str],
        users: Iterable[str],
        hosts: Iterable[str],
        roots: Iterable[str],
        words: Iterable[str],
    ) -> None:
        self.changed: set[str] = set()
        self.emails: set[str] = set()
        self.names_left: set[str] = set()
        self.doubtful: set[str] = set()
        self._secrets = sorted(set(secrets), key=len, reverse=True)
        self._roots = {*_PRIVATE_ROOTS, *roots} - _SYSTEM_ROOTS
        names = dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")
        names = {k: x for k, x in names.items() if len(k) > 1 and k.lower() not in _NOBODY}
        words = {*words, *vars(builtins)}
        ambiguous = {name for name in names if name.isalpha() and name in words}
        self._stand_ins = names
        self._names, self._ambiguous = _any_word(names.keys() - ambiguous), _any_word(ambiguous)
        self._rooted = re.compile(rf"/({'|'.join(map(re.escape, self._roots))})/[\w.]")

    def _shortened(self, match: re.Match[str]) -> str:
        root, *rest = PurePosixPath(match[0]).parts[1:] or [""]
        is_deep = len(rest) > 1 and max(map(len, [root, *rest])) > 3 and root not in _SYSTEM_ROOTS
        if not rest or not (is_deep or root in self._roots):
            return match[0]
        return f".../{self._stand_ins.get(rest[-1], rest[-1])}"

    def _cleaned(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "SECRET")
        text = _PATH.sub(self._shortened, text) if "/" in text else text
        return self._names.sub(lambda name: self._stand_ins[name[0]], text)

    def _note(self, text: str, where: str) -> None:
        if "@" in text and _EMAIL.search(text):
            self.emails.add(where)
        if self._ambiguous.search(text):
            self.names_left.add(where)
        if ":" in text or "=" in text:
            pairs = _QUOTED_SECRET.findall(text) + _BARE_SECRET.findall(text)
            if any(not key and "SECRET" not in value for key, value in pairs):
                self.doubtful.add(where)

    def text(self, text: str, where: str) -> str:
        """``text`` with stand-ins for secrets and names, and only the last part of each path."""
        cleaned = self._cleaned(text)
        for secret in secrets_in(cleaned) if ":" in cleaned or "=" in cleaned else ():
            cleaned = cleaned.replace(secret, "SECRET")
        if cleaned != text:
            self.changed.add(where)
        self._note(cleaned, where)
        return cleaned

    def value(self, value: Any, where: str) -> Any:
        """Any value of JSON's, with ``text`` applied throughout."""
        if isinstance(value, str):
            return self.text(value, where)
        if isinstance(value, dict):
            return {self.value(k, where): self.value(x, where) for k, x in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(each, where) for each in value]
        return value

    def source(self, source: str, where: str) -> str:
        """Python code, of which only strings and comments are changed."""
        lines = io.StringIO(source).readlines()
        starts, parts, done = [0, *accumulate(map(len, lines))], list[str](), 0
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if tokenize.tok_name[token.type] in ("STRING", "FSTRING_MIDDLE", "COMMENT"):
                first, last = (starts[row - 1] + column for row, column in (token.start, token.end))
                parts += source[done:first], self._cleaned(source[first:last])
                done = last
        if (cleaned := "".join(parts) + source[done:]) != source:
            self.changed.add(where)
        self._note(cleaned, where)
        return cleaned

    def file(self, data: bytes, where: str) -> bytes | None:
        """Text is cleaned. Other data cannot be, so they are withheld if they hold a detail."""
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode()):
                return self.text(text, where).encode()
        if self._holds_detail(data):
            self.changed.add(where)
            return None
        self._note(data.decode("latin-1"), where)
        return data

    def _holds_detail(self, data: bytes) -> bool:
        """Short names are not looked for, as random bytes would spell them."""
        text = data.decode("latin-1")
        names = (name for name in self._names.findall(text) if len(name) > 4)
        secrets = (secret for secret in self._secrets if secret.encode() in data)
        return any(names) or any(secrets) or bool(self._rooted.search(_URL.sub("", text)))

    def pickled(self, encoded: str, where: str) -> str:
        """A pickle in base64, or ``""`` if it holds a private detail. It is never loaded."""
        constants = list(_constants(base64.b64decode(encoded)))
        words = (x for x in constants if isinstance(x, str) and " " not in x)
        key = _ANY_KEY if any(map(_LIKE_A_KEY.search, words)) else _SECRET_KEY
        for each in constants:
            if isinstance(each, bytes):
                is_private = self._holds_detail(each)
                each = each.decode("latin-1")
            elif each.isidentifier():  # os.environ, or a variable that is named as a secret
                is_private = each == "_Environ" or bool(re.search(rf"{key}$", each))
                if not is_private and re.search(rf"{_DOUBTFUL_KEY}$", each):
                    self.doubtful.add(where)
                is_private |= self._cleaned(each) != each
            else:
                is_private = self._cleaned(each) != each or bool(secrets_in(each, is_code=True))
            if is_private:
                self.changed.add(where)
                return ""
            self._note(each, where)
        return encoded


def is_pickled(value: Any) -> bool:
    """Whether ``value`` is a pickle in base64, as an app's stored config is."""
    if isinstance(value, str) and value.startswith("gA"):
        with suppress(ValueError):
            return any(True for _ in list(pickletools.genops(base64.b64decode(value))))
    return False


def _constants(pickles: bytes) -> Iterator[str | bytes]:
    """The strings, paths and bytes in a series of pickles, and in any pickle among those bytes."""
    stream = io.BytesIO(pickles)
    while stream.tell() < len(pickles):
        steps = [(opcode.name, argument) for opcode, argument, _ in pickletools.genops(stream)]
        if any(isinstance(x, str) and x.startswith("pathlib") for _, x in steps):
            yield from _paths(steps)
        for _, argument in steps:
            if isinstance(argument, str):
                yield argument
            elif isinstance(argument, bytes | bytearray):
                found: Iterable[str | bytes] = [bytes(argument)]
                with suppress(ValueError):
                    if argument.startswith((b"\x80\x04", b"\x80\x05")):
                        found = list(_constants(bytes(argument)))
                yield from found


def _paths(steps: list[tuple[str, Any]]) -> Iterator[str]:
    """A ``Path`` is pickled as a tuple of its parts, each of which may refer to an earlier one."""
    memo: dict[int, str | None] = {}
    parts: list[str] = []
    for name, argument in steps:
        if name == "MEMOIZE" or name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = parts[-1] if parts else None
        elif isinstance(text := memo.get(argument) if name.endswith("GET") else argument, str):
            parts.append(text)
        elif name != "FRAME":
            if name.startswith("TUPLE") and (path := PurePosixPath(*parts)).is_absolute():
                yield str(path)
            parts = []


def _any_word(words: Iterable[str]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z\d])(?:{either})(?![A-Za-z\d])")
