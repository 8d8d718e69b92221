"""Keeping the values of secret environment variables out of what a plan stores."""

import json
import os
import zlib
from collections.abc import Mapping
from typing import AnyStr

from decisionsim.common.errors import InputError, RunError
from decisionsim.common.privacy import secret_texts, secret_variables

UNMISTAKABLE = 12
"""A shorter secret may be a common word, so text that merely contains it proves nothing."""
UNGUESSABLE = 20


def guessable() -> dict[str, str]:
    """The secrets that are so short that trying many might find them from a digest."""
    return {value: name for value, name in secret_variables().items() if len(value) < UNGUESSABLE}


def secret_in(text: str) -> str | None:
    """The name of a variable whose secret ``text`` holds. A short one must stand in quotes."""
    for value, name in secret_texts().items():
        forms = [repr(value), json.dumps(value, ensure_ascii=False)]
        if len(value) >= UNMISTAKABLE:
            forms = [value, *(form[1:-1] for form in forms)]
        elif value not in secret_variables():
            continue  # a URL's password, such as postgres
        if any(form in text for form in forms):
            return name
    return None


def refuse_in_text(text: str, owner: str) -> None:
    """Raise ``InputError`` if ``text``, which is about to be stored, holds a secret."""
    if name := secret_in(text):
        raise _refusal(name, owner)


def secret_in_bytes(data: bytes) -> str | None:
    """The name of a variable whose unmistakable secret ``data`` hold, also as numpy's text."""
    for value, name in secret_texts().items():
        forms = os.fsencode(value), value.encode("utf-32-le", "surrogatepass")
        if len(value) >= UNMISTAKABLE and any(form in data for form in forms):
            return name
    return None


def refuse_in_bytes(data: bytes, owner: str) -> None:
    """Raise ``InputError`` if a pickle, which is about to be stored, holds a secret."""
    if name := secret_in_bytes(data):
        raise _refusal(name, owner)


def _refusal(name: str, owner: str) -> InputError:
    return InputError(
        f"{owner} holds the value of {name}, and no secret is stored: read os.environ[{name!r}] "
        "where it is needed, or unset the variable if it is no secret"
    )


def cut_out(text: AnyStr, known: Mapping[str, str]) -> tuple[str, int, list[AnyStr]] | None:
    """The arguments with which ``put_back`` makes ``text`` again, if that holds a secret."""
    for value, name in known.items():
        if len(around := text.split(_like(value, text))) > 1:
            return name, _checksum(value), around
    return None


def put_back(name: str, checksum: int, around: list[AnyStr]) -> AnyStr:
    """Join ``around`` with this process's value of a variable."""
    if name not in os.environ or _checksum(os.environ[name]) != checksum:
        raise RunError(
            f"the code uses the secret in the variable {name}, which is not stored: "
            "give the variable its value here too, or run the script again"
        )
    return _like(os.environ[name], around[0]).join(around)


def _like(value: str, text: AnyStr) -> AnyStr:
    return os.fsencode(value) if isinstance(text, bytes) else value


def _checksum(value: str) -> int:
    """Too short to give the secret away."""
    return zlib.crc32(os.fsencode(value)) % 2**12
