"""Write the manual's page of commands from their own help, so that the two cannot differ."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from waferfold.cli.main import app

PAGE = Path(__file__).parent / "reference" / "commands.md"
HEAD = """# Commands

<!-- Written by docs/write_commands.py. Change the commands' help, and run `make refresh`. -->

`waferfold COMMAND --help` prints the same. A slash separates alternatives.
[Files and exit codes](files.md) holds for them all.
"""


def page() -> str:
    described: dict[tuple[str, str], str] = {}  # the first command to have each option
    found = _commands(typer.main.get_command(app), "")
    return "\n".join([HEAD, *(_section(name, command, described) for name, command in found)])


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _section(name: str, command: Any, described: dict[tuple[str, str], str]) -> str:
    rows, shared = [], dict[str, list[str]]()
    for option in command.params:
        row = _usage(option), _meaning(option)
        if (first := described.setdefault(row, name)) == name:
            rows.append(f"| {row[0]} | {row[1]} |")
        else:
            shared.setdefault(first, []).append(row[0].split()[0].removesuffix("`") + "`")
    parts = [f"## {name}", " ".join(command.help.partition("\n\n")[0].split())]
    if rows:
        parts.append("\n".join(["| argument | meaning |", "|---|---|", *rows]))
    borrowed = [
        f"{', '.join(flags)} as for [{first}](#{first.replace(' ', '-')})"
        for first, flags in shared.items()
    ]
    if borrowed:
        parts.append(f"It takes {'; and '.join(borrowed)}.")
    return "\n\n".join(parts) + "\n"


def _usage(option: Any) -> str:
    words = [option.metavar or ""]
    if option.param_type_name == "option":
        words.insert(0, option.opts[0])
    # Markdown's dialects disagree on a bar inside a table's cell.
    return f"`{' '.join(words).strip().replace('|', '/')}`"


def _meaning(option: Any) -> str:
    text = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", option.help or "").strip()
    if option.required and option.param_type_name == "option":
        return f"{text} Required."
    if isinstance(option.default, str) and "Default:" not in text:
        return f"{text} Default: {option.default}."
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
