"""The values that a shell offers on Tab. Each list is imported only when it is asked for."""


def collectives() -> list[str]:
    from waferfold.autogen.spec.collectives import COLLECTIVES

    return list(COLLECTIVES)


def algorithms() -> list[str]:
    from waferfold.autogen.algorithms.table import choices

    return list(choices())


def formulas() -> list[str]:
    from waferfold.api.formula.subjects import FORMULA_NAMES

    return list(FORMULA_NAMES)


def formulas_and_algorithms() -> list[str]:
    return list(dict.fromkeys([*formulas(), *algorithms()]))


def machines() -> list[str]:
    from waferfold.perfmodel.machine.files import built_in_names

    return list(built_in_names())


def figures() -> list[str]:
    from waferfold.paper_figures.building import CLAIMS, FIGURES

    return [*FIGURES, CLAIMS]
