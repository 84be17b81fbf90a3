"""The public interface, as a list of facts. Run this file to add the new ones to the record."""

import dataclasses
import inspect
import json
from pathlib import Path

import sympy
import typer

import waferfold as wf
from waferfold.cli.main import app

RECORD = Path(__file__).parent / "fixtures" / "interface.json"
# Users make these themselves. The other classes are only ever returned.
MADE_BY_USERS = ("CostModel", "Grid", "ModelShape", "Pattern", "Tree", "Wafer")


def facts():
    """Each is true for as long as programs that rely on it keep working."""
    found = {"waferfold": list(wf.__all__)}
    for name in wf.__all__:
        value = getattr(wf, name)
        if inspect.isfunction(value) or name in MADE_BY_USERS:
            found[f"{name}()"] = arguments(value)
        if inspect.isclass(value) and issubclass(value, Exception):
            found[name] = [f"is a {base.__name__}" for base in value.__mro__[1:-2]]
        elif inspect.isclass(value):
            found[name] = attributes(value)
    wf.plan("reduce", 1, 1, algorithm=lambda s: found["Builder"].extend(public(vars(s))))
    found["symbols"] = [name for name, s in vars(wf.symbols).items() if isinstance(s, sympy.Expr)]
    for name, (result, *parts) in results().items():
        found[f"{name} JSON"] = list(result.to_dict())
        for part in (result, *parts):
            found[type(part).__name__] = attributes(type(part))
    return found | dict(commands("waferfold", typer.main.get_command(app)))


def public(names):
    return [name for name in names if not name.startswith("_")]


def arguments(function):
    found = []
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind is not one.VAR_KEYWORD:
            at = "" if one.kind is one.KEYWORD_ONLY else f"{place}: "
            simple = isinstance(one.default, int | float | str | tuple | None)
            default = f"={one.default!r}" if simple else "" if one.default is one.empty else "=..."
            found.append(f"{at}{one.name}{default}")
    return found


def attributes(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    found = []
    for name in public(sorted({*dir(kind), *(field.name for field in fields)})):
        found.append(name)
        if inspect.isfunction(method := getattr(kind, name, None)):
            found += [f"{name}({one})" for one in arguments(method)[1:]]
    return found


def results():
    """One of each kind of result, with the parts that it hands out."""
    plan, job = wf.plan("reduce", 4, 2), {"model": "gpt3-111m", "batch": 8}
    sweep = wf.sweep("reduce", 4, 2)
    allreduce = wf.compare("allreduce", bytes=8, machines="anton3")
    training = wf.compare("train", machines="cs2:1", **job)
    return {
        "plan": (plan, plan.five_term, plan.alternatives[0]),
        "simulate": (wf.simulate(plan),),
        "check": (wf.check(plan),),
        "emit": (wf.emit("reduce", 4, 2),),
        "sweep": (sweep, sweep.rows[0]),
        "formula": (wf.formula("chain", 4, 2),),
        "crossover": (wf.crossover("chain", "star", 4),),
        "train": (wf.train(**job),),
        "train on devices": (wf.train(machine="dgx-a100", **job),),
        "compare allreduce": (allreduce, allreduce.rows[0]),
        "compare train": (training, training.rows[0]),
    }


def commands(name, command):
    places = [one for one in command.params if one.param_type_name == "argument"]
    flags = [flag for one in command.params if one not in places for flag in one.opts]
    inner = getattr(command, "commands", {})
    yield f"$ {name}", [*(f"{at}: {one.name}" for at, one in enumerate(places)), *flags, *inner]
    for word, sub in inner.items():
        yield from commands(f"{name} {word}", sub)


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for key, items in facts().items():
        record[key] = list(dict.fromkeys([*record.get(key, []), *items]))
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(items)}" for key, items in record.items())
    RECORD.write_text(f"{{\n{lines}\n}}\n")
