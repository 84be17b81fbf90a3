"""Choosing a variant for each call, so that all fit the chip and the order takes least time.

Calls that could run on one set of routes are *kin*, and have the same list of *options*. Kin that
take the same option share its colours and queues. So the search is for a few options to *open*, of
which each call takes its fastest. It starts from the leanest, and opens whichever gains most while
all still fit, closing another where it must.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product
from typing import NamedTuple

from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.footprints import Footprint
from waferfold.autogen.kernel.sharing import Shares, Shortage, memory_shortage, share_out

# For each call that an option serves, the variant that it then takes.
Option = dict[int, Variant]
Choice = tuple[Variant, ...]

_MOST_TRIES = 200  # of sharing the chip out, each of which takes some milliseconds
_LEAN_STARTS = 16


class Effort(NamedTuple):
    """How far to look for options. Slow plans and large ones take long to time.

    slack: how many times slower than a call's best they may be
    fewer_queues: a large call is planned just once more, on so many fewer queues. With None, every
                  call is planned on each smaller budget, of colours too
    """

    slack: float
    fewer_queues: int | None


@dataclass
class _Search:
    outline: Outline
    footprints: dict[Variant, Footprint] = field(default_factory=dict)
    tried: dict[Choice, Shares | Shortage] = field(default_factory=dict)

    def footprint(self, variant: Variant) -> Footprint:
        if variant not in self.footprints:
            self.footprints[variant] = Footprint.of(variant, self.outline.grid)
        return self.footprints[variant]

    def shares(self, choice: Choice) -> Shares | Shortage:
        if choice not in self.tried:
            footprints = list(map(self.footprint, choice))
            found = memory_shortage(self.outline, choice) or share_out(self.outline, footprints)
            self.tried[choice] = found
        return self.tried[choice]

    def fits(self, choice: Choice) -> bool:
        return isinstance(self.shares(choice), Shares)

    def cost(self, choice: Choice) -> float:
        """Calls that run at once share each PE's ports, so their times are added up too."""
        return sum(choice[run.call].cost for run in self.outline.runs())

    def choice(self, opened: Sequence[Option]) -> Choice | None:
        """Return each call's fastest among some options, or None if one has none."""
        offers = [
            [each[call] for each in opened if call in each]
            for call, _ in enumerate(self.outline.names)
        ]
        if not all(offers):
            return None
        return tuple(min(own, key=lambda variant: variant.cost) for own in offers)


def choose_variants(
    outline: Outline, best: Choice, list_kin: Callable[[Effort], list[list[Option]]]
) -> tuple[Choice, Shares | Shortage]:
    """Return the fastest choice that was found to fit, or else the leanest, with what it lacks.

    `list_kin` gives the options of each set of kin. It is called only if the `best` do not fit.
    """
    search = _Search(outline)
    if not isinstance(lack := search.shares(best), Shortage):
        return best, lack
    for effort in (
        Effort(3, (lack.needed - lack.free) * ("queue" in lack.what)),
        Effort(100, None),
    ):
        kin = list_kin(effort)
        starts = list(islice(_lean_starts(search, kin), _LEAN_STARTS))
        choices = [search.choice(opened) or best for opened in starts]
        leanest = choices[0]
        for opened, choice in zip(starts, choices, strict=True):
            if search.fits(choice):
                while better := _improved(search, opened, choice, list(chain(*kin))):
                    opened, choice = better
                return choice, search.shares(choice)
    return leanest, search.shares(leanest)


def _lean_starts(search: _Search, kin: list[list[Option]]) -> Iterator[list[Option]]:
    """Yield the fewest options that serve all the calls, from those that take least of the chip."""

    def size(option: Option) -> tuple[object, ...]:
        own = search.footprint(next(iter(option.values()))).size
        return -len(option), *own, sum(variant.cost for variant in option.values())

    def cover(options: list[Option], first: Option) -> list[Option]:
        found = [first]
        for option in options:
            if any(all(call not in each for each in found) for call in option):
                found.append(option)
        return found

    covers = []
    for options in kin:
        options = sorted(options, key=size)
        covers.append([cover(options, first) for first in options[:3]])
    # The second and third leanest of each set of kin are tried beside the others' leanest.
    for changed, rank in [(0, 0), *product(range(len(kin)), (1, 2))]:
        if rank < len(covers[changed]):
            yield [each for n, own in enumerate(covers) for each in own[rank * (n == changed)]]


def _improved(
    search: _Search, opened: list[Option], choice: Choice, options: list[Option]
) -> tuple[list[Option], Choice] | None:
    """Open one more option, maybe in place of another. Return the fastest such change that fits."""
    kept = [opened, *(opened[:n] + opened[n + 1 :] for n in range(len(opened)))]
    changes, to_beat = {}, search.cost(choice)
    for option, others in product(options, kept):
        if (found := search.choice([*others, option])) and search.cost(found) < to_beat:
            changes[found] = [*others, option]
    for found in sorted(changes, key=search.cost):
        if len(search.tried) >= _MOST_TRIES and found not in search.tried:
            return None
        if search.fits(found):
            used = [each for each in changes[found] if any(found[c] is v for c, v in each.items())]
            return used, found
    return None
