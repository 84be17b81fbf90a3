"""What every machine file has, whatever its kind: a name, and where each figure comes from."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Interval, Len

FORMAT = 1
MAX_NAME = 200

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
    """The base of each kind of machine. `sources` maps a key to where its figure comes from.

    Part of a key may have its own source, as "network.hop_seconds" or "network.2.hop_seconds".
    """

    kind: ClassVar[str]
    _about: ClassVar[tuple[str, ...]] = ("description",)  # keys that change no result

    name: Annotated[str, Len(1, MAX_NAME)]
    description: str = ""
    sources: dict[str, Source] = field(default_factory=dict, compare=False, repr=False)

    def figures(self) -> dict[str, Any]:
        """Return the keys that describe the hardware, with their values."""
        return {
            key: value
            for key, value in asdict(self, dict_factory=as_table).items()
            if key not in ("name", *self._about, "sources")
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the whole machine, as its file would hold it."""
        return {
            "format": FORMAT,
            "kind": self.kind,
            "name": self.name,
            **as_table([(key, getattr(self, key)) for key in self._about]),
            **self.figures(),
            "sources": {key: asdict(source) for key, source in self.sources.items()},
        }

    def basis(self, key: str) -> str:
        """Return "published", "fitted" or "assumed" for a figure, or "given" if it has no source.

        A figure with an assumed part counts as assumed.

        Parameters
        ----------
        key
            The figure's key, such as `"gap_cycles"`.
        """
        if key not in self.sources:
            return "given"
        parts = (source for name, source in self.sources.items() if name.startswith(f"{key}."))
        is_assumed = any(source.basis == "assumed" for source in parts)
        return "assumed" if is_assumed else self.sources[key].basis


def as_table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict that TOML can hold: tuples become lists, and None is left out."""
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in pairs
        if value is not None
    }
