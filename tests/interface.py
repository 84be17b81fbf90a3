"""The interface that the manual shows, as a list of facts. Run this file to record the new ones.

The manual is README.md, the users' pages of docs/, the notebooks, and the docstrings that
docs/reference/api.md renders. A name that it does not show is free to change, and is not recorded.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import sympy
import typer

import waferfold as wf
from waferfold.cli.main import app

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests" / "fixtures" / "interface.json"
# Users make these themselves. The other classes are only ever returned.
MADE_BY_USERS = ("CostModel", "Grid", "ModelShape", "Pattern", "Tree", "Wafer")
FOR_DEVELOPERS = ("architecture", "adding-an-algorithm")
# The pages that name a command's JSON keys. Its result's documented attributes are keys too.
KEY_PAGES = {
    "plan": ("reference/files",),
    "kernel": ("reference/files",),
    "formula": ("reference/files",),
    "crossover": ("reference/files",),
    "compare": ("reference/files",),
    "train": ("reference/weight-streaming", "reference/clusters"),
}


def facts():
    """Each is true for as long as programs that follow the manual keep working."""
    found, in_pages = {"waferfold": list(wf.__all__)}, attributes_in_pages()
    for name in wf.__all__:
        value = getattr(wf, name)
        if inspect.isfunction(value) or name in MADE_BY_USERS:
            found[f"{name}()"] = arguments(value)
        if inspect.isclass(value) and issubclass(value, Exception):
            found[name] = [f"is a {base.__name__}" for base in value.__mro__[1:-2]]
        elif inspect.isclass(value):
            found[name] = attributes(value, rendered(value) | names_in(value) | in_pages)
    found["Wafer"] += [one.name for one in dataclasses.fields(wf.Wafer)]  # its docstring says so
    wf.plan("reduce", 1, 1, algorithm=lambda s: found["Builder"].extend(on_builder(s)))
    found["symbols"] = [name for name, s in vars(wf.symbols).items() if isinstance(s, sympy.Expr)]
    for name, (result, parts) in results().items():
        kind = next(base for base in type(result).__mro__ if base.__name__ in wf.__all__)
        keys = keys_in_pages(name.split()[0]) | rendered(kind) | names_in(kind)
        printed = result.to_dict()
        found[f"{name} JSON"] = [key for key in printed if key in keys]
        if name.startswith("compare"):
            found[f"{name} JSON row"] = [key for key in printed["rows"][0] if key in keys]
        for place, part in parts.items():
            found[f"{name} {place}"] = attributes(type(part), quoted_in(kind) | in_pages)
    return found | dict(commands("waferfold", typer.main.get_command(app)))


def attributes_in_pages():
    """The attributes that the pages and the notebooks use in their code."""
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text() for page in pages if page.stem not in FOR_DEVELOPERS)
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(notebook.read_text())["cells"]
        text += "\n".join("".join(cell["source"]) for cell in cells)
    return set(re.findall(r"[\w)\]]\.(\w+)", text))


def keys_in_pages(command):
    pages = [(ROOT / "docs" / f"{page}.md").read_text() for page in KEY_PAGES.get(command, ())]
    in_examples = re.findall(r'to_dict\(\)\["(\w+)"', getattr(wf, command).__doc__)
    # routing.md gives `resources` for every report of a plan.
    return {"resources", *in_examples, *re.findall(r"`(\w+)`", "".join(pages))}


def rendered(kind):
    """The methods and properties that the Python reference shows: those with a docstring."""
    members = inspect.getmembers(kind, lambda m: hasattr(m, "__get__"))
    return {name for name, member in members if inspect.getdoc(member) and name != "of"}


def quoted_in(kind):
    """The names that a class's rendered docstrings quote, or use in an example."""
    documented = [kind, *(getattr(kind, name) for name in public(rendered(kind)))]
    return set(re.findall(r"(?:`|[\w)\]]\.)(\w+)", "\n".join(map(inspect.getdoc, documented))))


def names_in(kind):
    """Those, and the attributes or parameters that its own docstring lists."""
    entries = re.findall(r"^\w+(?:, \w+)*(?=\n    )", inspect.getdoc(kind), re.M)
    return quoted_in(kind) | set(", ".join(entries).split(", "))


def on_builder(builder):
    return [name for name in vars(builder) if name in names_in(wf.Builder)]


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


def attributes(kind, shown):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    found = []
    for name in public(sorted({*dir(kind), *(field.name for field in fields)} & shown)):
        found.append(name)
        if inspect.isfunction(method := getattr(kind, name, None)):
            found += [f"{name}({one})" for one in arguments(method)[1:]]
    return found


def results():
    """One of each kind of result, with the parts that it hands out, by their places."""
    plan, job = wf.plan("reduce", 4, 2), {"model": "gpt3-111m", "batch": 8}
    sweep, on_wafers = wf.sweep("reduce", 4, 2), wf.train(**job)
    on_devices = wf.train(machine="dgx-a100", **job)
    allreduce = wf.compare("allreduce", bytes=8, machines="anton3")
    training = wf.compare("train", machines="cs2:1", **job)
    calls = {"a": {"collective": "reduce", "length": 2}}
    kernel = wf.kernel({"grid": 4, "calls": calls}, simulate=True)
    return {
        "kernel": (kernel, {"call": kernel.calls[0], "simulation": kernel.simulation}),
        "plan": (plan, {"five_term": plan.five_term, "alternative": plan.alternatives[0]}),
        "simulate": (wf.simulate(plan), {}),
        "check": (wf.check(plan), {}),
        "emit": (wf.emit("reduce", 4, 2), {}),
        "sweep": (sweep, {"row": sweep.rows[0]}),
        "formula": (wf.formula("chain", 4, 2), {}),
        "crossover": (wf.crossover("chain", "star", 4), {}),
        "train": (on_wafers, {"result": on_wafers}),
        "train on devices": (on_devices, {"result": on_devices}),
        "compare allreduce": (allreduce, {"row": allreduce.rows[0]}),
        "compare train": (training, {"row": training.rows[0]}),
    }


def commands(name, command):
    places = [one for one in command.params if one.param_type_name == "argument"]
    flags = [one.opts[0] for one in command.params if one not in places]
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
