"""The two sides of a crossover. Each has a formula, an algorithm to plan, or both."""

from dataclasses import dataclass

from waferfold.api.formula.subjects import (
    ALIASES,
    EXACT_ONLY,
    FLOOR,
    FORMULA_NAMES,
    Search,
    collective_of,
    find,
)
from waferfold.api.plan.own import own_name
from waferfold.autogen.algorithms.table import BEST, choices, resolve_alias, serving
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.perfmodel.formulas.patterns import Pattern
from waferfold.support.errors import InputError, choose

Subject = str | Pattern | Written

# What `plan` runs for each formula that is not named after its algorithm.
_ALGORITHMS = {
    **dict.fromkeys(("reduce", "allreduce"), "chain"),
    **dict.fromkeys(("folded-ring", "reduce-scatter", "all-gather"), "ring"),
    **dict.fromkeys(("gather", "scatter"), "star"),
    **{f"streaming-{each}": "streaming" for each in COLLECTIVES},
    **{formula: algorithm for algorithm, formula in ALIASES.items()},
}

# These have exact formulas for several collectives, and so do what the other side does.
_FOLLOWERS = (FLOOR, "split", "twins")


@dataclass(frozen=True)
class Entrant:
    """One side of a crossover.

    `name` is the name of its formula, if it has one, and `called` is what the user called it.
    """

    name: str
    called: str
    collective: str
    formula: Pattern | Search | None
    algorithm: str | Written | None

    @property
    def exactly(self) -> Pattern | Search | None:
        """What its exact formula is looked up by."""
        if self.formula is None and isinstance(self.algorithm, str) and self.name in EXACT_ONLY:
            return find(self.name, self.collective)
        return self.formula

    @property
    def has_curve(self) -> bool:
        """Whether its five-term time is known without planning it."""
        formula = self.formula
        return isinstance(formula, Pattern) or (formula is not None and formula.on_row is not None)


def entrants(first: Subject, second: Subject, collective: str | None) -> list[Entrant]:
    """Return the two sides of a crossover.

    If no collective is given, a side with a formula does that formula's collective, and a side
    without one does what the other side does.
    """
    subjects = [_canonical(first), _canonical(second)]
    wanted = None if collective is None else choose("collective", collective, COLLECTIVES)
    formulas = [_formula(subject, wanted) for subject in subjects]
    own = [collective_of(formula) for formula in formulas if formula is not None]
    shared = (each for each in COLLECTIVES if all(_serves(subject, each) for subject in subjects))
    usual = wanted or next(iter(own), None) or next(shared, "reduce")
    return [_entrant(*each, usual) for each in zip(subjects, formulas, strict=True)]


def _canonical(subject: Subject) -> Subject:
    if isinstance(subject, Pattern) or callable(subject):
        return subject
    return choose("pattern", subject, dict.fromkeys([*FORMULA_NAMES, *choices()]))


def _formula(subject: Subject, collective: str | None) -> Pattern | Search | None:
    if not isinstance(subject, str | Pattern) or subject in _FOLLOWERS:
        return None
    try:
        return find(subject, collective)
    except InputError:
        is_algorithm_only = subject in choices() and subject not in FORMULA_NAMES
        if is_algorithm_only or (collective is not None and _serves(subject, collective)):
            return None
        raise


def _serves(subject: Subject, collective: str) -> bool:
    if isinstance(subject, str):
        return subject in (BEST, FLOOR) or resolve_alias(subject, collective) in serving(collective)
    return not isinstance(subject, Pattern)


def _entrant(subject: Subject, formula: Pattern | Search | None, collective: str) -> Entrant:
    if isinstance(subject, Pattern):
        assert formula is not None
        return Entrant(formula.name, formula.name, collective_of(formula), formula, None)
    if formula is not None:
        algorithm = _ALGORITHMS.get(formula.name, formula.name)
        planned = algorithm if algorithm in choices() else None
        return Entrant(formula.name, str(subject), collective_of(formula), formula, planned)
    if not _serves(subject, collective):
        raise InputError(
            f"{subject} does not apply to {collective}. Give a --collective that both serve, or "
            f"choose from: {', '.join([BEST, *serving(collective)])}."
        )
    name = subject if isinstance(subject, str) else own_name(subject)
    return Entrant(name, name, collective, None, subject)
