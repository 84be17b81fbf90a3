"""The algorithms of a sweep, and the names that their rows have."""

from collections.abc import Callable
from functools import partial

from waferfold.api.plan.own import own_name
from waferfold.autogen.algorithms.table import OWN_MARK, choices, is_costed_only, serving
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.ir.source_lines import function_name
from waferfold.formats.sweep_versions import short_hash
from waferfold.support import ranges
from waferfold.support.errors import InputError, choose
from waferfold.support.report import printable

_LONGEST_ARGUMENT = 40


def named_algorithms(value: object, collective: str, simulate: bool) -> dict[str, str | Written]:
    """Return the algorithms by their rows' names. With `simulate`, "all" is those that can run."""
    every = [n for n in serving(collective) if not (simulate and is_costed_only(n))]
    found: dict[str, str | Written] = {}
    for item in ranges.items("algorithms", value):
        if callable(item):
            name = _with_arguments(item) + OWN_MARK if isinstance(item, partial) else own_name(item)
            if found.setdefault(name, item) is not item:
                raise InputError(
                    f"two functions would both be {name}. Rename one, by setting its __name__."
                )
        else:
            name = choose("algorithm", item, [*choices(), "all"])
            found |= {each: each for each in (every if name == "all" else [name])}
    if not found:
        raise InputError("the list of algorithms is empty. Name one, or all.")
    return found


def _with_arguments(function: Callable[..., object]) -> str:
    """Name a `partial` as a call, such as `ring(way=1)`, unless it was given a name of its own."""
    name = function_name(function)
    if not isinstance(function, partial):
        return name
    if (given := getattr(function, "__name__", name)) != name:
        return printable(str(given)).strip()[:100]
    keywords = (f"{key}={_shown(value)}" for key, value in sorted(function.keywords.items()))
    listed = ", ".join([*map(_shown, function.args), *keywords])
    return f"{name}({listed})" if listed else name


def _shown(argument: object) -> str:
    """Show an argument briefly, and alike in every run, so that a saved row is found again."""
    if callable(argument):
        return _with_arguments(argument)
    argument = argument.tolist() if hasattr(argument, "tolist") else argument  # NumPy's
    text = repr(sorted(argument, key=repr) if isinstance(argument, set | frozenset) else argument)
    if " at 0x" in text:
        return type(argument).__name__
    if len(text) > _LONGEST_ARGUMENT:
        return f"{type(argument).__name__} {short_hash({'argument': text})}"
    return printable(text)
