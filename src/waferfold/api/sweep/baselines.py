"""The times on the base machine, against which a what-if sweep gives each row's ratio."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from waferfold.formats.sweep_rows import Baseline, RowKey, Settings, SweepRow


class Baselines:
    """Joins each row to the time of its point on its base machine, whichever of the two ends first.

    `bases` maps the settings on each of the sweep's machines to those on its base machine.
    """

    def __init__(self, bases: Mapping[Settings, Settings]) -> None:
        self._bases = bases
        self._known: dict[RowKey, Baseline] = {}
        self._waiting: defaultdict[RowKey, list[SweepRow]] = defaultdict(list)
        # A machine whose constants are set to what they were gives its base's times at no cost.
        self._twins = {
            own: base
            for own, base in bases.items()
            if (own.machine, own.machine_hash) == (base.machine, base.machine_hash)
        }

    def recall(self, rows: Iterable[SweepRow]) -> None:
        """Take the base times that saved rows hold, where the base machine is still the same."""
        for row in rows:
            base, held = self._bases.get(row.settings), row.baseline
            if base and held and (held.machine, held.hash) == (base.machine, base.machine_hash):
                self._known[base, row.key[1]] = held

    def missing(self, key: RowKey) -> RowKey | None:
        """Return the point on a base machine that must be planned for this row's sake, if any."""
        base = self._bases.get(key[0])
        if base is None or base in self._twins.values() or (base, key[1]) in self._known:
            return None
        return base, key[1]

    def joined(self, rows: Iterable[SweepRow]) -> list[SweepRow]:
        """Return those of the rows that are the sweep's, and any earlier ones that they complete.

        A row whose base time has yet to come is returned too, so that it can be saved.
        """
        found = []
        for row in rows:
            settings, point = row.key
            if not self._bases:
                found.append(row)
            elif base := self._bases.get(settings):
                found.append(replace(row, baseline=self._known.get((base, point))))
                if (base, point) not in self._known:
                    self._waiting[base, point].append(row)
            # A row gives a base time if it was planned on a base machine, or on a twin of one.
            base = self._twins.get(settings) if settings in self._bases else settings
            if base:
                time = Baseline(base.machine, base.machine_hash, row.cycles, row.seconds)
                self._known[base, point] = time
                waited = self._waiting.pop((base, point), [])
                found += [replace(each, baseline=time) for each in waited]
        return found
