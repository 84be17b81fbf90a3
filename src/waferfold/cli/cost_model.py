"""The options of `formula` and `crossover` for a cost model and symbols of the user's own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import waferfold
from waferfold.support.errors import InputError, quoted

if TYPE_CHECKING:
    from waferfold.perfmodel.model.cost_model import CostModel


def _cost(name: str, meaning: str, usual: str) -> Any:
    return Option(f"--{name}", metavar="EXPR", help=f"Your own cost of {meaning}, for {usual}.")


@dataclass(frozen=True)
class OwnCosts:
    message: Annotated[str | None, _cost("message", "a message", "B + d*l + K")] = None
    step: Annotated[str | None, _cost("step", "a PE's step", "B + g")] = None
    launch: Annotated[str | None, _cost("launch", "the launch", "o")] = None
    five_term: Annotated[
        str | None, _cost("five-term", "the five terms", "max(C, E/N + l*L) + K*D")
    ] = None
    symbol: Annotated[
        list[str] | None,
        Option(
            "--symbol",
            metavar="NAME[=VALUE]",
            help="A symbol in your own expressions, or the value of a parameter such as k. Repeat "
            "it for each.",
        ),
    ] = None

    @property
    def model(self) -> "CostModel | None":
        costs = self._costs
        return (
            waferfold.CostModel(**costs, symbols=self.names_in(costs.values())) if costs else None
        )

    def names_in(self, expressions: Iterable[str | None]) -> list[str]:
        """Return the given symbols that some expressions use."""
        words = re.findall(r"\w+", " ".join(filter(None, expressions)))
        return [name for name, _, _ in self._symbols if name in words]

    def values(self, *expressions: str | None) -> dict[str, str]:
        """A symbol with no value must be in the cost model, or in one of the `expressions`."""
        used, values = self.names_in([*self._costs.values(), *expressions]), dict[str, str]()
        for name, sign, value in self._symbols:
            if not sign and name not in used:
                raise InputError(
                    f"no expression of yours has {quoted(name)}. For a parameter, write "
                    "--symbol NAME=VALUE."
                )
            if sign and values.setdefault(name, value) != value:
                raise InputError(f"--symbol gives {quoted(name)} two values. Keep one.")
        return values

    @property
    def _costs(self) -> dict[str, str]:
        costs = {name: getattr(self, name) for name in ("message", "step", "launch", "five_term")}
        return {name: text for name, text in costs.items() if text is not None}

    @property
    def _symbols(self) -> list[tuple[str, ...]]:
        return [tuple(map(str.strip, each.partition("="))) for each in self.symbol or ()]
