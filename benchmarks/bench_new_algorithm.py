"""The manual's new algorithm on a whole wafer: whole commands, against their target.

It is added to a copy of the source, as docs/adding-an-algorithm.md says.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "adding-an-algorithm.md"
MOST_SECONDS = 10


def shown(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.S)


def wafer_commands() -> list[str]:
    return shown("sh")[1].splitlines()


def add_algorithm(folder: Path) -> None:
    """Copy the source into a folder, and add the page's file and entry to it."""
    module, entry = shown("py")
    shutil.copytree(ROOT / "src" / "waferfold", folder / "waferfold")
    algorithms = folder / "waferfold" / "autogen" / "algorithms"
    (algorithms / "rows_columns.py").write_text(module)
    table = (algorithms / "table.py").read_text().replace("\n}\n", f"\n{entry}}}\n")
    (algorithms / "table.py").write_text(f"from .rows_columns import ROWS_COLUMNS\n{table}")


def run(command: str, folder: Path) -> str:
    """Run a command on the copy in a folder, and return what it prints."""
    words, env = [sys.executable, "-m", *command.split()], os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output(words, cwd=folder, env=env, text=True)


def main() -> int:
    missed = 0
    print(f"{'seconds':>8} {'target':>6}  command (measured)")
    with tempfile.TemporaryDirectory() as name:
        add_algorithm(folder := Path(name))
        for command in wafer_commands():
            run(command, folder)  # the first run compiles its loops
            began = time.perf_counter()
            run(command, folder)
            seconds = time.perf_counter() - began
            missed += (is_slow := seconds > MOST_SECONDS)
            print(f"{seconds:8.2f} {MOST_SECONDS:6}  {command}{'  MISSED' if is_slow else ''}")
    return missed


if __name__ == "__main__":
    sys.exit(main())
