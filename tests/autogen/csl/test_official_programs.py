"""The interpreter, held to the vendor's own programs: `make test-sdk SDK_EXAMPLES=DIR`.

DIR is a checkout of Cerebras/sdk-examples for SDK 2.10. Each program is built as its own commands
say, and run by its own script, which checks the result.
"""

import argparse
import json
import os
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from csl.host import Runtime, install
from csl.syntax import CslError

CHECKOUT = os.environ.get("SDK_EXAMPLES")
pytestmark = pytest.mark.skipif(not CHECKOUT, reason="SDK_EXAMPLES names no checkout")

TUTORIALS = (
    *("gemv-01-complete-program", "gemv-02-memory-dsds", "gemv-03-memcpy", "gemv-04-params"),
    *("gemv-05-multiple-pes", "gemv-06-routes-1", "gemv-07-routes-2", "gemv-08-routes-3"),
    *("gemv-09-streaming", "topic-05-sentinels", "topic-06-switches", "topic-07-switches-entrypt"),
    *("topic-08-filters", "topic-09-fifos", "topic-16-queue-flush"),
    *("pipeline-01-basic", "pipeline-02-fifo"),
)
FOLDERS = [*(f"tutorials/{name}" for name in TUTORIALS), "benchmarks/single-tile-matvec"]
PROGRAMS = [(folder, arch) for folder in FOLDERS for arch in ("wse2", "wse3")]
PROGRAMS.append(("tutorials/topic-15-wse3-microthreads", "wse3"))


@pytest.fixture
def run_official(tmp_path, monkeypatch, capsys):
    """Run a program, and return what it printed. `change` is a text to replace, and with what."""

    def run(folder, arch, timing=None, change=None):
        folder = Path(CHECKOUT).expanduser().resolve() / folder
        lines = (folder / f"commands_{arch}.sh").read_text().replace("\\\n", " ").splitlines()
        commands = {words[0]: words[1:] for words in map(shlex.split, lines) if words}
        parser = argparse.ArgumentParser()
        parser.add_argument("--params", action="append", default=[])
        built, others = parser.parse_known_args(commands["cslc"])
        params = dict(each.split(":") for given in built.params for each in given.split(","))
        top = folder / next(word for word in others if word.endswith(".csl"))
        files = {path.name: path.read_text() for path in top.parent.glob("*.csl")}
        if change:
            assert any(change[0] in text for text in files.values())
            files = {name: text.replace(*change) for name, text in files.items()}

        monkeypatch.chdir(tmp_path)
        Path("out").mkdir(exist_ok=True)
        Path("out/out.json").write_text(json.dumps({"params": params}))
        numbers = {name: int(number) for name, number in params.items()}
        install(monkeypatch, lambda: Runtime(files, arch, timing, top=top.name, params=numbers))
        monkeypatch.setattr(sys, "argv", commands["cs_python"])
        runpy.run_path(str(folder / sys.argv[0]), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("timing", [None, (2, 3)])
@pytest.mark.parametrize(("folder", "arch"), PROGRAMS)
def test_an_official_program_passes_its_own_checks(run_official, folder, arch, timing):
    assert "SUCCESS" in run_official(folder, arch, timing)


@pytest.mark.parametrize(
    ("folder", "change"),
    [
        ("tutorials/gemv-06-routes-1", (".tx = .{EAST}", ".tx = .{RAMP}")),
        ("tutorials/topic-06-switches", (".current_switch_pos = 1", ".current_switch_pos = 2")),
        ("tutorials/topic-08-filters", ("pe_id * 3,", "pe_id * 3 - 1,")),
        ("tutorials/topic-16-queue-flush", ("= filter_size-1", "= filter_size-2")),
        ("tutorials/topic-09-fifos", ("@fnegs(", "@fmovs(")),
        ("benchmarks/single-tile-matvec", (".save_address = true", ".save_address = false")),
    ],
)
def test_an_official_program_fails_with_a_fault(run_official, folder, change):
    with pytest.raises((AssertionError, CslError)) as failure:
        run_official(folder, "wse3", change=change)
    assert "change[0]" not in str(failure.traceback[-1].statement)
