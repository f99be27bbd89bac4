"""JSON and YAML as plain lists and dicts, of a size that can be searched at once."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pointops.errors import InputError

_DEEPEST_YAML = 64  # libyaml's time is quadratic in it, and the loader recurses in C
_MOST_YAML_VALUES = 100_000  # with every alias written out
_CHARACTERS_A_VALUE = 100  # a longer text counts as several values


def parse(text: str) -> Any:
    return _parse_json(text) if text.startswith(("{", "[")) else _parse_yaml(text)


def mappings_in(document: Any) -> Iterator[dict[str, Any]]:
    """At any depth."""
    pending = [document]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text, parse_int=float)  # int() fails on very long numbers
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"damaged JSON: {error}") from None


def _parse_yaml(text: str) -> Any:
    import yaml

    text = re.sub(r"(?m)^([\w.]+):(?=\S)", r"\1: ", text)  # OpenCV does not need the space
    try:
        _check_yaml_size(yaml.parse(text, yaml.CBaseLoader))
        return yaml.load(text, yaml.CBaseLoader)  # builds only strings, lists and dicts
    except (yaml.YAMLError, UnicodeDecodeError) as error:  # a tag may escape any bytes
        reason = " ".join(str(error).split()).replace('"<unicode string>", ', "")
        raise InputError(f"damaged YAML: {reason[:200]}") from None


def _check_yaml_size(events: Iterable[Any]) -> None:
    import yaml

    total = 0
    sizes: dict[str | None, int] = {}  # of what each anchor names
    unclosed: list[tuple[str | None, int]] = []  # a collection's anchor, and the total before it
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_A_VALUE
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)  # the loader declines one that is not known yet
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        if len(unclosed) > _DEEPEST_YAML:
            raise InputError(f"nested deeper than the limit of {_DEEPEST_YAML} levels")
        if total > _MOST_YAML_VALUES:
            raise InputError(f"holds more than the limit of {_MOST_YAML_VALUES:,} YAML values")
