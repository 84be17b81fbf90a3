"""Tab completes commands, options and names."""

import os
import subprocess
import sys

import pytest


def offered(line):
    """What bash is offered at the end of this line, asked as its completion script asks."""
    words = f"waferfold {line}".split(" ")
    asked = {"COMP_WORDS": " ".join(words), "COMP_CWORD": str(len(words) - 1)}
    env = os.environ | asked | {"_WAFERFOLD_COMPLETE": "complete_bash"}
    done = subprocess.run(
        [sys.executable, "-m", "waferfold"], env=env, capture_output=True, text=True, check=True
    )
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sw", "sweep"),
        ("plan reduce --se", "--set"),
        ("plan red", "reduce reduce-scatter"),
        ("emit reduce --algorithm two", "two-phase"),
        ("formula two-p", "two-phase"),
        ("crossover chain opt", "optimal"),
        ("compare allreduce --machine cs", "cs2 cs3"),
        ("figures routes time-by-l", "time-by-length"),
        ("plan reduce --out no/such/folder.png --machine ./", ""),  # bash then offers files
    ],
)
def test_tab_offers_what_may_come_next(line, words):
    assert offered(line) == words.split()
