"""A sweep gives what `plan` gives, however it is run, and loses no finished row."""

import csv
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import waferfold
from waferfold import Grid, InputError, load_sweep, sweep
from waferfold.api.sweep import run as sweeping
from waferfold.support import dask_cluster, parallel

SMALL = "reduce", "4..16,3x5", "1,40"


def read(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def planned(monkeypatch):
    """The points that were worked out, and not read from a file."""
    seen, row = [], sweeping._row
    monkeypatch.setattr(sweeping, "_row", lambda *args: seen.append(args[-1]) or row(*args))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    "collective", ["reduce", "broadcast", "allreduce", "reduce-scatter", "all-gather", "gather"]
)
def test_each_row_is_its_plan(collective):
    rows = sweep(collective, "6,4x3", "1,50", algorithm="best,all", simulate=True).rows
    assert [row.correct for row in rows if row.algorithm == "best"] == [True] * 4
    assert any(row.correct for row in rows if row.algorithm != "best")
    for row in rows:
        try:
            plan = waferfold.plan(collective, row.grid, row.length, algorithm=row.algorithm)
        except InputError as error:
            assert (row.cycles, row.reason) == (None, str(error))
            continue
        assert (row.chosen, row.cycles, row.correct) == (plan.algorithm, plan.cycles, True)
        assert row.simulated_cycles == waferfold.simulate(plan).cycles


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("4..32", "4x1 8x1 16x1 32x1"),
        ("3..20, 3", "3x1 6x1 12x1 20x1"),
        ("2x2..4x9", "2x2 4x4 4x8 4x9"),
        ((4, 8), "4x8"),
        ((np.int64(4), np.int64(8)), "4x8"),
        ([4, 8], "4x1 8x1"),
        ([(2, 2), "5..6", Grid(7)], "2x2 5x1 6x1 7x1"),
        (range(2, 4), "2x1 3x1"),
    ],
)
def test_lists_and_ranges(given, meant):
    assert [str(row.grid) for row in sweep("broadcast", given, 1).rows] == meant.split()


def test_a_point_that_cannot_run_is_a_row_with_the_reason(cli):
    run = cli("sweep reduce --grid 8,800 --length 1,20000 --algorithm chain,ring")
    rows = {(r["width"], r["length"], r["algorithm"]): r for r in read(run.out)}
    assert (run.status, run.err, len(rows)) == (0, "", 8)
    assert [key for key, row in rows.items() if row["cycles"]] == [("8", "1", "chain")]
    assert "does not fit" in rows["800", "1", "chain"]["reason"]
    assert "memory" in rows["8", "20000", "chain"]["reason"]
    assert "no root" in rows["8", "1", "ring"]["reason"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--grid 8..4", "backwards"),
        ("--grid 0..4", "grid"),
        ("--grid 4,", "grid"),
        ("--length 1,024", "thousands"),
        ("--length 1...4", "length"),
        ("--algorithm chain,chian", "Did you mean 'chain'"),
        ("--op mean", "op"),
        ("--root 9", "within one of the grids"),
        ("--machine dgx-a100", "wse2"),
        ("--jobs 0", "jobs"),
        ("--jobs 9999", "limit"),
        ("--jobs 2 --scheduler x", "only one"),
        ("--out rows.txt", ".csv"),
        ("--plot rows.txt", ".png"),
    ],
)
def test_what_is_wrong_everywhere_is_refused(cli, more, words):
    cli(f"sweep reduce --grid 4 --length 1 {more}").refused(words)
    assert not list(Path().iterdir())


def test_a_list_that_looks_like_one_number_gets_a_warning(cli):
    assert "two lengths" in cli("sweep broadcast --grid 4 --length 8,192").err
    assert not cli("sweep broadcast --grid 4 --length 64,128").err


def test_too_many_points_are_refused_before_any_runs(planned):
    with pytest.raises(InputError, match="limit of 100,000"):
        sweep("reduce", range(1, 700), range(1, 700))
    with pytest.raises(InputError, match="100,000 lengths"):
        sweep("reduce", 4, range(1, 10**12))
    assert not planned


def test_an_interrupted_sweep_keeps_its_rows_and_resumes(tmp_path, planned):
    def interrupt(done, _):
        if done == 5:
            raise KeyboardInterrupt

    out = tmp_path / "rows.csv"
    with pytest.raises(KeyboardInterrupt):
        sweep(*SMALL, out=out, progress=interrupt)
    assert len(load_sweep(out).rows) == 5
    resumed = sweep(*SMALL, out=out)
    assert (resumed.resumed, len(planned), len(set(planned))) == (5, 8, 8)
    assert out.read_text() == sweep(*SMALL).to_csv()
    assert load_sweep(out).rows == resumed.rows
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("kept", [0, 1, 3])
@pytest.mark.parametrize("more", [0, 25])
def test_a_file_that_was_cut_short_resumes(tmp_path, kept, more):
    whole = sweep(*SMALL).to_csv()
    cut = len("".join(whole.splitlines(keepends=True)[:kept])) + more * bool(kept)
    (out := tmp_path / "rows.csv").write_text(whole[:cut])
    assert sweep(*SMALL, out=out).resumed == max(kept - 1, 0)
    assert out.read_text() == whole


def test_a_second_sweep_keeps_the_first_one_s_rows(tmp_path):
    sweep("reduce", 4, "1,2", out=tmp_path / "rows.csv")
    assert len(sweep("reduce", 4, "2,3", out=tmp_path / "rows.csv").rows) == 2
    assert [row.length for row in load_sweep(tmp_path / "rows.csv").rows] == [1, 2, 3]


@pytest.mark.parametrize(
    ("edit", "more", "words"),
    [
        (str, "--machine wse3", "not of reduce on wse3"),
        (str, "--op max", "op=max"),
        (str, "--simulate", "simulate"),
        (str, "--machine wse2.toml", "other figures"),
        (lambda text: "my,own\n1,2\n", "", "not a sweep"),
        (lambda text: text.replace("\n", ",mine\n"), "", "would be lost"),
        (lambda text: f"Tuesday's run\n{text}", "", "would be lost"),
        (lambda text: text.replace(",1\n", ",99\n"), "", "Upgrade"),
    ],
)
def test_a_file_that_holds_something_else_is_left_alone(cli, edit, more, words):
    Path("wse2.toml").write_text('base = "wse2"\ngap_cycles = 1')
    Path("rows.csv").write_text(text := edit(sweep("reduce", 4, 1).to_csv()))
    cli(f"sweep reduce --grid 4,8 --length 1 --out rows.csv {more}").refused(words)
    assert Path("rows.csv").read_text() == text


def test_two_sweeps_at_once_keep_each_other_s_rows(tmp_path):
    def meanwhile(done, _):
        if done == 1:
            sweep("reduce", 9, 1, out=out)

    sweep("reduce", "4,8", 1, out=(out := tmp_path / "rows.csv"), progress=meanwhile)
    assert [row.grid.width for row in load_sweep(out).rows] == [4, 8, 9]


def test_an_executor_that_is_shut_down_ends_the_sweep():
    def shut_down(done, _):
        if done:
            threads.shutdown(wait=False, cancel_futures=True)

    with ThreadPoolExecutor(1) as threads, pytest.raises(waferfold.WaferfoldError, match="shut"):
        sweep("reduce", 8, range(1, 900), executor=threads, progress=shut_down)


def test_a_spreadsheet_s_copy_reads_the_same(tmp_path):
    made = sweep(*SMALL, simulate=True)
    text = made.to_csv().replace(",", ";").replace(".", ",").replace("true", "TRUE")
    (tmp_path / "rows.csv").write_text(text, "utf-16", newline="\r\n")
    assert load_sweep(tmp_path / "rows.csv") == made


def test_a_name_is_no_formula(tmp_path):
    machine = waferfold.load_machine("wse2", name="=1+1")
    sweep("reduce", 4, 1, machine=machine, out=(out := tmp_path / "rows.csv"))
    assert read(out.read_text())[0]["machine"] == "'=1+1"
    assert sweep("reduce", 4, 1, machine=machine, out=out).resumed == 1


def test_a_wrong_result_fails_the_command(cli, monkeypatch):
    monkeypatch.setattr(waferfold.Simulation, "correct", False)
    run = cli("sweep reduce --grid 4 --length 1 --simulate")
    assert (run.status, read(run.out)[0]["correct"]) == (1, "false")


@pytest.mark.slow
def test_any_executor_gives_the_same_rows(cli):
    with ThreadPoolExecutor(3) as threads:
        assert sweep(*SMALL, executor=threads, simulate=True) == sweep(*SMALL, simulate=True)
        assert threads.submit(int).result() == 0  # it is still the caller's
    assert cli("sweep reduce --grid 4..16,3x5 --length 1,40 --jobs 2").out == sweep(*SMALL).to_csv()


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_rows(cli):
    from distributed import LocalCluster

    on_loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    on_loopback |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **on_loopback) as cluster:
        address = cluster.scheduler_address
        run = cli("sweep reduce --grid 4..16,3x5 --length 1,40 --scheduler", address)
    assert run.out == sweep(*SMALL).to_csv()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lost", "message"), [("worker", "lost its last worker"), ("scheduler", "no longer answers")]
)
def test_losing_a_dask_cluster_gets_one_message_and_keeps_the_rows(lost, message, tmp_path):
    address, rows = tmp_path / "scheduler.json", tmp_path / "rows.csv"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard"
    local += f" --scheduler-file {address}"
    parts = {
        name: subprocess.Popen(
            [sys.executable, "-m", "dask", name, *f"{local} {more}".split()], **quiet
        )
        for name, more in (("scheduler", "--port 0"), ("worker", "--no-nanny --nthreads 1"))
    }
    impatient = (
        "from waferfold.support import dask_cluster; dask_cluster.PATIENCE_SECONDS = 2; "
        "from waferfold.cli.main import run; run()"
    )
    try:
        wait_until(lambda: address.exists() and address.read_text().rstrip().endswith("}"))
        line = "sweep allreduce --grid 4..512 --length 1..4096 --algorithm all --scheduler"
        words = [*line.split(), json.loads(address.read_text())["address"], "--out", rows]
        run = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", impatient, *words],
            stderr=subprocess.PIPE,
            text=True,
        )
        wait_until(lambda: rows.exists() and len(rows.read_text().splitlines()) > 1)
        parts[lost].kill()
        said = run.communicate(timeout=60)[1]
    finally:
        for part in parts.values():
            part.kill()
            part.wait()
    assert (run.returncode, said.count("\n")) == (2, 1), said
    assert message in said and "resumes the sweep" in said
    assert waferfold.load_sweep(rows).rows


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_title_gives_runs_of_ids_as_ranges():
    found = sweep("reduce", 8, 4, routing="static", colors="0-20", queues="2,3,5-7")
    assert found.title == "reduce on wse2 (routing=static colors=0-20 queues=2,3,5-7)"
    assert found.records()[0]["options"].endswith("19,20 queues=2,3,5,6,7")


def test_a_scheduler_that_does_not_answer(cli, monkeypatch):
    monkeypatch.setattr(dask_cluster, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        cli("sweep reduce --grid 4 --length 1 --scheduler", address).refused("no Dask scheduler")


def test_a_worker_that_dies_gets_one_message():
    with parallel.process_pool(1) as pool, pytest.raises(waferfold.WaferfoldError, match="died"):
        list(parallel.in_batches(os._exit, [1], pool, 2))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize(("stop", "lines"), [(signal.SIGINT, 1), (signal.SIGTERM, 0)])
def test_a_signal_stops_the_workers_quietly(tmp_path, stop, lines):
    line = "sweep reduce --grid 2x2..512x512 --length 1..8192 --simulate --jobs 2 --out rows.csv"
    with subprocess.Popen(
        [sys.executable, "-m", "waferfold", *line.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        while not (tmp_path / "rows.csv").exists() and command.poll() is None:
            time.sleep(0.05)
        (os.killpg if stop == signal.SIGINT else os.kill)(command.pid, stop)
        _, said = command.communicate()  # returns when the workers have closed the pipe too
    assert (command.returncode, said.count(b"\n")) == (128 + stop, lines), said
    assert all(row.correct for row in load_sweep(tmp_path / "rows.csv").rows)


def test_the_plot_has_a_line_for_each_algorithm():
    result = sweep("reduce", "8,16", "1..64", algorithm="chain,optimal")
    panels = result.plot().axes
    assert [axes.get_title() for axes in panels] == ["8x1 PEs", "16x1 PEs"]
    lines = {line.get_label(): list(line.get_ydata()) for line in panels[1].lines}
    assert lines["chain"] == [r.cycles for r in result.rows[14:] if r.algorithm == "chain"]


def test_a_second_machine_or_a_picture_for_rows_is_refused(cli):
    line = "sweep reduce --grid 4 --length 1"
    cli(f"{line} --machine wse2 --machine=wse3").refused("only compare")
    cli(f"{line} --out rows.png").refused("--plot")


@pytest.mark.parametrize(
    ("options", "said"), [({}, True), ({"root": 3}, False), ({"algorithm": "best"}, False)]
)
def test_a_sweep_says_if_its_patterns_keep_the_corner(options, said):
    rows = sweep("allreduce", 8, "1,2", **{"algorithm": "optimal,chain", **options})
    assert ("corner" in str(rows), "corner" in rows.plot().get_suptitle()) == (said, said)
