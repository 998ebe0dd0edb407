"""A YAML file that can say where each of its values stands."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from ..errors import GraphmillError, unknown
from ..settings.strict import validation_message

# The keys and list positions that lead from the top of the file to a value.
Place = tuple[str | int, ...]
Schema = TypeVar("Schema", bound=BaseModel)


class Document:
    """Its `content` is the parsed file. Its checks raise errors that give the line and the key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self._root = yaml.compose(file, yaml.SafeLoader)
                file.seek(0)
                self.content: Any = yaml.safe_load(file)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise GraphmillError(f"{path} cannot be read as YAML: {error}") from error
        self._refuse_repeated_keys(self._root, set())

    def _refuse_repeated_keys(self, node: yaml.Node | None, seen: set[int]) -> None:
        """YAML would let the later one win in silence. `seen` ends the cycles of aliases."""
        if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
            return
        seen.add(id(node))
        children = node.value
        if isinstance(node, yaml.MappingNode):
            keys = [key for key, _ in node.value]
            children = [value for _, value in node.value]
            for position, key in enumerate(keys):
                if key.value in (earlier.value for earlier in keys[:position]):
                    line = key.start_mark.line + 1
                    raise GraphmillError(f"{self.path}, line {line}: '{key.value}' is given twice.")
        for child in children:
            self._refuse_repeated_keys(child, seen)

    def _describe(self, place: Place, problem: str) -> str:
        """The message "FILE, line N, PATH: problem". Steps that the file lacks are skipped."""
        node = self._root
        line = 0
        path = ""
        for step in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
                path += f"[{step}]"
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(step):
                        node = value
                        line = key.start_mark.line
                        path += f".{step}"
        where = f"{self.path}, line {line + 1}"
        if path:
            where += f", {path.lstrip('.')}"
        return f"{where}: {problem}"

    def refuse(self, place: Place, problem: str) -> NoReturn:
        """Raise a `GraphmillError` about the value at `place`."""
        raise GraphmillError(self._describe(place, problem))

    def choose(self, place: Place, what: str, name: object, choices: Iterable[str]) -> str:
        """Return `name` if it is among `choices`, and else refuse it as an unknown `what`."""
        if not isinstance(name, str) or name not in choices:
            self.refuse(place, unknown(what, name, choices))
        return name

    def named(
        self, place: Place, what: str, entry: object, choices: Iterable[str]
    ) -> tuple[str, dict[str, Any]]:
        """The name and the other keys of `gcn` or `{name: gcn, depth: 3}`."""
        keys = dict(entry) if isinstance(entry, dict) else {"name": entry}
        if "name" not in keys:
            self.refuse(place, "the key 'name' is missing.")
        name = self.choose((*place, "name"), what, keys.pop("name"), choices)
        return name, keys

    def validate(self, schema: type[Schema], values: object, place: Place = ()) -> Schema:
        """`values`, which stand at `place`, as an instance of `schema`."""
        if not isinstance(values, Mapping):
            self.refuse(place, f"expected keys with values, not {values!r}.")
        keys = [field.alias or name for name, field in schema.model_fields.items()]
        for key in values:
            self.choose((*place, key), "key", key, keys)
        try:
            return schema.model_validate(values)
        except ValidationError as error:
            lines = [
                self._describe((*place, *e["loc"]), validation_message(e)) for e in error.errors()
            ]
            raise GraphmillError("\n".join(dict.fromkeys(lines))) from error
