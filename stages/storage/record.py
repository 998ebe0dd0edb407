"""The base class of the typed metadata that artifacts store as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable metadata, stored by field name. A field that older formats lack needs a default."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
