"""YAML files read into validated settings: one reader for toys, sweeps and analyses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from taskvec.errors import TaskvecError, unknown
from taskvec.storage import StrPath

MAX_BYTES = 64 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000  # counted with every alias written out


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. A group given in part keeps its other defaults."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        groups = {
            name: field.default.model_dump()
            for name, field in cls.model_fields.items()
            if isinstance(field.default, Settings)
        }
        return merged(groups, given)


S = TypeVar("S", bound=Settings)


def read_config(path: StrPath, schema: type[S]) -> S:
    """The settings in a YAML file."""
    return validated(read_yaml(path), schema, source=str(path))


def validated(values: Mapping[str, Any], schema: type[S], *, source: str = "the settings") -> S:
    """`values` as settings, or one message that names the first key at fault."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ").rstrip(".?")
        end = "?" if problem["msg"].endswith("?") else "."
        place = f"{source}, at '{where}'" if where else source
        raise TaskvecError(f"In {place}: {message}{end}") from error


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, group by group."""
    result = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_groups else value
    return result


def as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False)


def read_yaml(path: StrPath) -> dict[str, Any]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise TaskvecError(f"There is no config file at {file}. Check the path.")
    try:
        with file.open("rb") as stream:
            return parse_yaml(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise TaskvecError(f"Cannot read {file}: {error.strerror}.") from error


def parse_yaml(content: bytes, source: StrPath) -> dict[str, Any]:
    """The mapping in a YAML document, within `MAX_BYTES`, `MAX_DEPTH` and `MAX_VALUES`."""
    try:
        if len(content) > MAX_BYTES:
            raise TaskvecError(f"it is over the limit of {MAX_BYTES // 1024} KiB")
        _check_extent(content)
        values = yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise TaskvecError(f"Cannot read {source}: {' '.join(str(error).split())}.") from error
    if not isinstance(values, dict):
        raise TaskvecError(f"{source} must hold settings, as lines of 'key: value'.")
    return values


def _check_extent(content: bytes) -> None:
    """Measure the document from its events, so that nothing too large is ever built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # values and depth that each anchor stands for
    opened: list[tuple[str | None, int]] = []  # anchor, and values seen before it
    deepest = [0]  # of the document, then of each open collection
    values = 0
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            anchors[anchor] = values - before, depth - len(opened)
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1, 0
            values += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise TaskvecError(f"the alias *{event.anchor} names no finished anchor")
            size, depth = anchors[event.anchor]
            values += size
            deepest[-1] = max(deepest[-1], len(opened) + depth)
        if deepest[-1] > MAX_DEPTH:
            raise TaskvecError(f"it nests deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise TaskvecError(f"with its aliases it is over the limit of {MAX_VALUES} values")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise TaskvecError(f"line {key.start_mark.line + 1} repeats '{key.value}'")
                seen.add(key.value)
        return super().construct_mapping(node, deep)
