"""Config files for Hydra to compose, read so that their unquoted values keep their text.

OmegaConf would make 8 of ``010`` and 65 of ``1:5``. So a value whose reading depends on the
parameter's type travels through it as bytes, and comes out as ``Text``.
"""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from decisionsim.common.errors import InputError
from decisionsim.contract import hydra_adapter
from decisionsim.contract.values import YES_OR_NO, Text, mapped, natural
from decisionsim.inputs.text import read_text, without_fence

ROOT = "decisionsim_root"
"""The name under which ``config.yaml`` is composed, which no user's schema or file has."""
SWEEPER = "sweeper params"
"""Where ``hydra.sweeper.params`` is kept, since Hydra's schema would make text of it."""
MAX_BYTES = 2_000_000
MAX_DEPTH = 25
MAX_REPEATED = 10_000  # values that aliases may stand for
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


class ConfigFolder(hydra_adapter.FileConfigSource):
    """A folder of YAML files, as a source on Hydra's search path."""

    @staticmethod
    def scheme() -> str:
        """What begins the address of such a folder."""
        return "decisionsim"

    def _file(self, config_path: str) -> Path:
        name = hydra_adapter.config_file_name(config_path)
        return Path(self.path, "config.yaml" if name == f"{ROOT}.yaml" else name)

    def is_config(self, config_path: str) -> bool:
        """Whether the file exists. A user's own ``config.yaml`` is none of ours."""
        path = self._file(config_path)
        if not os.path.isfile(path):
            return False
        return self.provider == "main" or config_path != ROOT or _is_copy_of_ours(path)

    def load_config(self, config_path: str) -> ConfigResult:
        """Read a file, with its unquoted values as bytes."""
        path = self._file(config_path)
        text = without_fence(read_text(path, MAX_BYTES))
        # Text copied from a web page may have no-break spaces where YAML needs plain ones.
        text = re.sub(r"(?m)(^|[:-])[ \xa0]+", lambda found: found[0].replace("\xa0", " "), text)
        tree = _Reader(path).tree(text)
        comments = re.match(r"(\s*(#.*|---)\n)*", text)
        header = re.search(
            r"^\s*#\s*@package +(\S+)", comments[0] if comments else "", re.MULTILINE
        )
        package = header[1] if header else None
        if config_path.startswith("experiment/"):
            package = package or "_global_"
            if not tree:
                raise InputError(f"{path} is empty")
        if "defaults" in tree:
            tree["defaults"] = mapped(with_text(tree["defaults"]), lambda name: name and str(name))
        if isinstance(hydra := tree.get("hydra"), dict):
            if isinstance(hydra.get("sweeper"), dict):
                tree[SWEEPER] = hydra["sweeper"].pop("params", None) or {}
            tree["hydra"] = natural(with_text(hydra))
        source = f"{self.scheme()}://{self.path}"
        return ConfigResult(self.provider, source, OmegaConf.create(tree), {"package": package})


def _is_copy_of_ours(path: Path) -> bool:
    """Any other ``config.yaml`` belongs to the user's own application, and is left alone."""
    text = read_text(path, MAX_BYTES)
    return all(
        re.search(rf"^{key}:", text, re.MULTILINE) for key in ("replicates", "dry_run", "cells")
    )


def with_text(tree: Any) -> Any:
    """A composed tree, with ``Text`` for the values that were unquoted."""
    return mapped(tree, lambda each: _text(each.decode()) if isinstance(each, bytes) else each)


def _text(raw: str) -> Text:
    """With no type to ask, YAML's own words and hexadecimals mean what they do to Hydra."""
    text = Text(raw)
    if raw.lower() in YES_OR_NO:
        text.natural = YES_OR_NO[raw.lower()]
    elif re.fullmatch(r"[+-]?(0x[\da-f]+|\.inf|\.nan)", raw, re.IGNORECASE):
        text.natural = float(raw.replace(".", "")) if "." in raw else int(raw, 16)
    return text


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: set[int] = set()
        self._repeated = 0

    def tree(self, text: str) -> dict[str, Any]:
        try:
            self._require_shallow(text)
            root = yaml.compose(text, _LOADER)
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, (error.context, error.problem)))
            raise self._error(error.problem_mark, f"it is not YAML: {problem}") from None
        except yaml.YAMLError as error:
            raise InputError(f"{self._path} is not YAML: {str(error).splitlines()[0]}") from None
        tree = (root and self._value(root, 0)) or {}
        if not isinstance(tree, dict):
            raise InputError(f"{self._path} must hold lines of the form key: value")
        return tree

    def _require_shallow(self, text: str) -> None:
        """Composing recurses, and parsing does not."""
        depth = 0
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                raise self._error(event.start_mark, f"it is nested over {MAX_DEPTH} deep")

    def _error(self, mark: Any, problem: str) -> InputError:
        return InputError(f"{self._path}, line {mark.line + 1}: {problem}")

    def _value(self, node: Any, depth: int) -> Any:
        self._repeated += id(node) in self._seen
        self._seen.add(id(node))
        if depth > MAX_DEPTH:
            raise self._error(
                node.start_mark, f"it holds itself, or is nested over {MAX_DEPTH} deep"
            )
        if self._repeated > MAX_REPEATED:
            raise InputError(f"{self._path}: its aliases stand for over {MAX_REPEATED:,} values")
        if re.fullmatch(rf"{_TAG}python/object/apply:pathlib\.[\w.]*Path", node.tag):
            return os.path.join(*(part.value for part in node.value))
        if not re.fullmatch(rf"{_TAG}(map|seq|str|int|float|bool|null|timestamp|value)", node.tag):
            raise self._error(node.start_mark, f"the tag {node.tag} is not allowed")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        if node.tag == f"{_TAG}null":
            return None
        is_text = node.tag == f"{_TAG}str" and (
            node.style or isinstance(Text(node.value).natural, str)
        )
        return node.value if is_text else node.value.encode()

    def _mapping(self, node: Any, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            value = self._value(item, depth + 1)
            if key.tag == f"{_TAG}merge":
                for each in value if isinstance(value, list) else [value]:
                    if not isinstance(each, dict):
                        raise self._error(key.start_mark, "<< takes only mappings")
                    merged = each | merged
            elif not isinstance(key.value, str):
                raise self._error(key.start_mark, "a key must be text")
            elif key.value in own:
                raise self._error(key.start_mark, f"{key.value} is set twice")
            else:
                own[key.value] = value
        return merged | own
