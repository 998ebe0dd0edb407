"""A study's raw content, with validation errors that give the key path and the line."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from ..errors import GraphmillError, unknown
from ..io.sources import Sources
from ..settings.strict import validation_message

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """The unvalidated content of a study, and the position in it that errors refer to.

    Attributes:
        content: The whole study, as nested dictionaries and lists.
        path: The YAML file, or None for a study in memory.
        sources: The tables in memory, by the name that the study gives in place of a path.
        yaml_root: The file's syntax tree, which has the line numbers.
        position: The keys and list indices that lead from the top of the study to a value.
    """

    content: Any
    path: Path | None = None
    sources: Sources = field(default_factory=dict)
    yaml_root: yaml.Node | None = None
    position: tuple[str | int, ...] = ()

    @classmethod
    def from_file(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                root = yaml.compose(file, yaml.SafeLoader)
                file.seek(0)
                content = yaml.safe_load(file)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise GraphmillError(f"{path} cannot be read as YAML: {error}") from error
        _refuse_repeated_keys(path, root, set())
        return cls(content, path, yaml_root=root)

    def at(self, *steps: str | int) -> "Document":
        """Return the document with its position extended by these keys or list indices."""
        return replace(self, position=(*self.position, *steps))

    def entries(self, key: str, value: object) -> list[tuple["Document", object]]:
        """Return the entries of a key that holds one or a list of them, each with its position."""
        if isinstance(value, list):
            return [(self.at(key, index), entry) for index, entry in enumerate(value)]
        return [(self.at(key), value)]

    def refuse(self, message: str) -> NoReturn:
        """Raise a `GraphmillError` about the value at this position."""
        raise GraphmillError(self._with_location(message))

    def choose(self, what: str, name: object, choices: Iterable[str]) -> str:
        """Return `name` if it is among `choices`, and otherwise refuse it as an unknown `what`."""
        if not isinstance(name, str) or name not in choices:
            self.refuse(unknown(what, name, choices))
        return name

    def name_and_keys(
        self, what: str, entry: object, choices: Iterable[str]
    ) -> tuple[str, dict[str, Any]]:
        """Split an entry such as `gcn` or `{name: gcn, depth: 3}` into its name and other keys."""
        keys = dict(entry) if isinstance(entry, dict) else {"name": entry}
        if "name" not in keys:
            self.refuse("the key 'name' is missing.")
        return self.at("name").choose(what, keys.pop("name"), choices), keys

    def validate(self, model: type[Model], values: object) -> Model:
        """Parse the `values` at this position into a pydantic model."""
        if not isinstance(values, Mapping):
            self.refuse(f"expected keys with values, not {values!r}.")
        keys = [info.alias or name for name, info in model.model_fields.items()]
        for key in values:
            self.at(key).choose("key", key, keys)
        try:
            return model.model_validate(values)
        except ValidationError as error:
            faults = error.errors()
            lines = (self.at(*f["loc"])._with_location(validation_message(f)) for f in faults)
            raise GraphmillError("\n".join(dict.fromkeys(lines))) from error

    def _with_location(self, message: str) -> str:
        """Return "FILE, line N, KEY.PATH: message", skipping the steps that the study lacks."""
        value, node = self.content, self.yaml_root
        line = 0
        key_path = ""
        for step in self.position:
            if isinstance(value, list) and isinstance(step, int):
                key_path += f"[{step}]"
            elif isinstance(value, dict) and step in value:
                key_path += f".{step}"
            else:
                continue
            value = value[step]
            node, line = _child_node(node, step) or (None, line)
        parts = [f"{self.path}, line {line + 1}" if self.path else "", key_path.lstrip(".")]
        location = ", ".join(filter(None, parts))
        return f"{location}: {message}" if location else message


def _child_node(node: yaml.Node | None, step: str | int) -> tuple[yaml.Node, int] | None:
    """Return the node under a key or an index, and its line. A key merged by `<<` has none."""
    if isinstance(node, yaml.SequenceNode):
        return node.value[step], node.value[step].start_mark.line
    for key, child in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value == str(step):
            return child, key.start_mark.line
    return None


def _refuse_repeated_keys(path: Path, node: yaml.Node | None, visited: set[int]) -> None:
    """Refuse a duplicate key, which YAML would silently overwrite. Aliases can form cycles."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
        return
    visited.add(id(node))
    children = node.value
    if isinstance(node, yaml.MappingNode):
        keys = [key for key, _ in node.value]
        children = [value for _, value in node.value]
        for index, key in enumerate(keys):
            if key.value in (earlier.value for earlier in keys[:index]):
                line = key.start_mark.line + 1
                raise GraphmillError(f"{path}, line {line}: '{key.value}' is given twice.")
    for child in children:
        _refuse_repeated_keys(path, child, visited)


def with_yaml_types(value: Any) -> Any:
    """Copy a value, turning mappings into dictionaries, tuples into lists and paths into text."""
    if isinstance(value, Mapping):
        return {key: with_yaml_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_yaml_types, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
