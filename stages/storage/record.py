"""The base of the typed records that artifacts hold as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Field names are the stored keys. A field that an older format lacks needs a default."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
