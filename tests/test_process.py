"""The command as a process: its streams, limits and terminal."""

import os
import re
import subprocess
import sys

import pytest

import waferfold as wf
from waferfold.autogen.algorithms import ring

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses ulimit and /dev/full")

COMMAND = f"{sys.executable} -m waferfold"


def shell(line, folder):
    # Under `ulimit -f`, some Pythons would leave truncated bytecode in the checkout.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(folder / "cache")}
    run = subprocess.run(["bash", "-c", line], cwd=folder, env=env, capture_output=True, text=True)
    return run.returncode, run.stdout, run.stderr


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--version >&-", 0, ""),
        ("plan reduce --grid 2 --length 1 --out p.json >&- && test -s p.json", 0, ""),
        ("--version >/dev/full", 2, "no space left on device"),
        ("--version 1</dev/null", 2, "bad file descriptor"),
        ("plan 2>&-", 2, ""),
        ("plan 2>/dev/full", 2, ""),
    ],
)
def test_a_stream_that_is_closed_or_full_gives_no_traceback(line, status, said, tmp_path):
    expected = f"waferfold: error: cannot write the result: {said}.\n" if said else ""
    assert shell(f"{COMMAND} {line}", tmp_path) == (status, "", expected)


@pytest.mark.parametrize(
    ("line", "stream", "status"), [("machines", "stdout", 0), ("plan", "stderr", 2)]
)
def test_a_reader_that_has_left_changes_no_exit_code(line, stream, status):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    run = subprocess.run(
        f"{COMMAND} {line}".split(), env=os.environ | {"PYTHONUNBUFFERED": ""}, **streams
    )
    os.close(writer)
    assert run.returncode == status and not (run.stdout or run.stderr)


@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_the_estimate_of_memory_counts_a_ulimit(limit, tmp_path):
    line = "plan broadcast --grid 200x200 --length 8192 --simulate"
    status, _, said = shell(
        f"ulimit {limit} 1000000; OPENBLAS_NUM_THREADS=1 {COMMAND} {line}", tmp_path
    )
    available = re.search(r"needs about 1.3 GB of memory, and (.*) GB is available", said)
    assert status == 2 and 0 < float(available[1]) <= 1, said


def test_a_ring_of_too_many_steps_is_refused_before_any_step_is_listed(monkeypatch):
    plan = wf.plan("allreduce", "512x512", 8192, algorithm="ring")
    monkeypatch.delattr(ring, "round_steps")
    with pytest.raises(wf.InputError, match="steps, past the limit"):
        wf.check(plan)


def on_a_terminal(script):
    """What a script writes, with standard error a terminal and standard output a pipe."""
    screen, terminal = os.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    run = subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=terminal, env=env
    )
    os.close(terminal)
    shown = b""
    # Reading a terminal raises at its end.
    with os.fdopen(screen, "rb", buffering=0) as file, pytest.raises(OSError):
        while True:
            shown += file.read(4096)
    return run.communicate()[0].decode(), shown.decode()


def test_a_terminal_is_told_what_a_long_command_is_doing():
    result, shown = on_a_terminal("""
import time
from waferfold.api import check
from waferfold.cli import main, progress

routed, progress.QUIET_SECONDS = check.routed, 0
check.routed = lambda *args: time.sleep(0.5) or routed(*args)
main.main("plan reduce --grid 4 --length 4 --simulate --format json".split())
""")
    assert "simulating: routing" in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")  # the cursor is back
    assert result.startswith("{") and "\x1b" not in result


def test_a_short_command_leaves_the_terminal_alone():
    script = "from waferfold.cli import main, progress; progress.QUIET_SECONDS = 600\n"
    assert on_a_terminal(script + "main.main(['machines'])")[1] == ""


def test_a_plan_loads_no_library_that_it_does_not_need():
    script = "import sys, waferfold; str(waferfold.plan('reduce', 16, 16)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sympy", "scipy", "matplotlib", "networkx", "jinja2"} & set(loaded)


def test_ctrl_c_while_the_command_loads_gives_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt\n")
    assert shell(f"{COMMAND} machines", tmp_path) == (130, "", "")
