"""What every machine file has, whatever its kind: a name, and where each figure comes from."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Interval, Len

FORMAT = 1

Basis = Literal["published", "fitted", "assumed"]
Positive = Annotated[float, Interval(ge=1e-12, le=1e24)]
NonNegative = Annotated[float, Interval(ge=0, le=1e24)]
Count = Annotated[int, Interval(ge=1, le=10**15)]


@dataclass(frozen=True, kw_only=True)
class Record:
    """A table of a file, which pydantic checks."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, kw_only=True)
class Source(Record):
    """Where a figure comes from."""

    basis: Basis
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Machine(Record):
    """The base of each kind of machine. `sources` has an entry for a key of the machine."""

    kind: ClassVar[str]
    _about: ClassVar[tuple[str, ...]] = ("description",)  # keys that change no result

    name: Annotated[str, Len(1, 200)]
    description: str = ""
    sources: dict[str, Source] = field(default_factory=dict, compare=False, repr=False)

    def figures(self) -> dict[str, Any]:
        """The keys that describe the hardware, with their values."""
        return {
            key: value
            for key, value in asdict(self, dict_factory=_table).items()
            if key not in ("name", *self._about, "sources")
        }

    def to_dict(self) -> dict[str, Any]:
        """The whole machine, as its file would hold it."""
        return {
            "format": FORMAT,
            "kind": self.kind,
            "name": self.name,
            **_table([(key, getattr(self, key)) for key in self._about]),
            **self.figures(),
            "sources": {key: asdict(source) for key, source in self.sources.items()},
        }

    def basis(self, key: str) -> str:
        """Whether a figure is published, fitted or assumed, or just given by the user."""
        return self.sources[key].basis if key in self.sources else "given"


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in pairs
        if value is not None
    }
