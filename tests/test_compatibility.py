"""What was released keeps working: what the manual shows, and the files that users have stored."""

import hashlib
import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from conftest import FIXTURES
from interface import RECORD, facts
from step_digests import unordered_digest

import waferfold as wf
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.ir.steps import REFERENCES, SEND
from waferfold.perfmodel.machine.wafer import RATE_KEYS
from waferfold.support import jit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# These plans have the steps that they were saved with, but list them in another order, or with more
# waits that were already implied. So only their digests in unordered-steps.json still hold.
RELISTED = {
    "plan-format-1.json",
    "plan-format-1-inner-root.json",
    "plan-format-1-one-spine.json",
    "plan-format-1-ring.json",
    "plan-format-1-split.json",
    "plan-format-2-one-spine.json",
    "plan-format-2-ring.json",
    "plan-format-2-shift.json",
    "plan-format-2-two-spines.json",
}
# A later timer gives these plans the cycles that the simulator has always given them.
CORRECTED = {"plan-format-2-argmin.json": 572}


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(FIXTURES.glob(pattern)), ids=lambda p: p.name)


def recorded(pattern):
    files = FIXTURES.glob(pattern)
    return {name: each for file in files for name, each in json.loads(file.read_text()).items()}


def as_released(name):
    """A built-in wafer with the figures that it had when the fixtures were stored."""
    rates = {key: getattr(wf.Wafer, key) for key in RATE_KEYS}
    return wf.load_machine(name, name=name, launch_cycles=72, descriptor_cycles=0, **rates)


def missing(wanted, found):
    return [(key, item) for key in wanted for item in wanted[key] if item not in found.get(key, [])]


def holds(now, then):
    """A later format may add keys, and may lose none."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return now == then


def test_the_public_interface_is_the_recorded_one():
    recorded, now = json.loads(RECORD.read_text()), facts()
    assert not missing(recorded, now), "the manual showed these, so programs may rely on them"
    assert not missing(now, recorded), "the manual shows these now, so run tests/interface.py"


@stored("plan-*.json")
def test_a_stored_plan_opens_whole_and_runs(path):
    saved, plan = json.loads(path.read_text()), wf.load_plan(path)
    # A later version writes its own format, and may have more rivals to list, or faster ones.
    anew = "format", "timer", "alternatives", "left_out"
    own = {key: value for key, value in saved.items() if key not in anew}
    if path.name in CORRECTED:
        assert own.pop("cycles") != plan.cycles == wf.simulate(plan).cycles == CORRECTED[path.name]
        del own["seconds"], own["lengths"]
    for then, now in zip(own.get("lengths", ()), plan.to_dict()["lengths"], strict=False):
        assert now["best_cycles"] <= then["best_cycles"]
        then["best_cycles"] = now["best_cycles"]
    if "floor_cycles" in own:  # a later version may prove a higher one
        assert own.pop("floor_cycles") <= plan.floor_cycles <= plan.cycles
    if own.get("cycles_ignoring_starts"):
        assert plan.cycles <= plan.cycles_ignoring_starts <= own.pop("cycles_ignoring_starts")
    if plan.why_counted:  # it was saved for the idealised router, which then went by this name
        own["routing"] = {"switched": "counted"}[own["routing"]]
    assert holds(plan.to_dict(), own)
    assert wf.simulate(plan).correct


@stored("plan-*.json")
def test_a_stored_plan_keeps_its_schedule_whatever_its_algorithm_becomes(path, monkeypatch):
    """Each ordered digest was made by the version that saved the plan.

    The unordered ones were made by the last version that listed every step as it was saved.
    """
    for name, entry in ALGORITHMS.items():
        monkeypatch.setitem(ALGORITHMS, name, replace(entry, build=None))
    monkeypatch.setattr(jit.Kernel, "sized", refusing_searches(jit.Kernel.sized))
    plan = wf.load_plan(path)
    steps = plan.schedule().steps
    assert unordered_digest(steps) == recorded("unordered-steps*.json")[path.name]
    is_listed_alike = digest(steps) == recorded("schedules-*.json")[path.name]
    assert is_listed_alike == (path.name not in RELISTED)
    assert plan.algorithm == json.loads(path.read_text())["algorithm"]
    assert wf.simulate(plan).correct


def test_the_unordered_digest_ignores_only_the_listing_and_implied_waits():
    steps = wf.load_plan(FIXTURES / "plan-format-2-ring.json").schedule().steps
    order = np.argsort(-steps["pe"], kind="stable")
    relisted, places = steps[order], np.append(np.argsort(order), -1)
    for name in REFERENCES:
        relisted[name] = places[relisted[name]]
    sends = np.flatnonzero((relisted["pe"] == 0) & (relisted["action"] == SEND))
    receives = np.flatnonzero((relisted["pe"] == 0) & (relisted["action"] != SEND))
    assert digest(relisted) != digest(steps)
    assert unordered_digest(relisted) == unordered_digest(steps)

    def changed(column, step, value):
        other = relisted.copy()
        assert other[column][step] != value
        other[column][step] = value
        return unordered_digest(other) != unordered_digest(steps)

    assert changed("after", sends[1], -1)
    assert changed("sender", receives[0], relisted["sender"][receives[1]])
    assert all(changed(column, sends[0], 99) for column in ("offset", "words", "channel"))
    relisted["after"][sends[1]] = -1
    without = unordered_digest(relisted)
    relisted["after"][sends[1]] = sends[0]  # which has the port before it
    assert unordered_digest(relisted) == without


def refusing_searches(sized):
    def guarded(kernel, work):
        assert kernel.interpreted.__module__.rpartition(".")[2] not in ("cut_table", "paper_search")
        return sized(kernel, work)

    return guarded


def digest(steps):
    """Of the columns that every format has. A channel matters only to a step that sends."""
    names = "pe", "action", "offset", "words", "sender", "after", "channel", "column_first"
    columns = [steps[name] * (steps["action"] & 1 if name == "channel" else 1) for name in names]
    return hashlib.sha256(np.stack(columns).astype("<i8").tobytes()).hexdigest()[:16]


@stored("machine-*.toml")
def test_a_stored_machine_opens_whole(path):
    saved = tomllib.loads(path.read_text())
    saved.pop("base", None)
    assert holds(wf.load_machine(path).to_dict(), saved)


@stored("what-if-sweep-*.csv")
def test_a_stored_what_if_sweep_opens_whole_and_resumes(path, tmp_path):
    text = path.read_text()
    (copy := tmp_path / "rows.csv").write_text(text)
    assert wf.load_sweep(copy).to_csv() == text
    machines = FIXTURES / "machine-format-1-wafer.toml", as_released("wse3")
    assert wf.sweep("reduce", 9, 8, machine=machines, set="ramp=1,5", skew=2, out=copy).resumed == 4
    assert all(row.ratio for row in wf.load_sweep(copy).rows)


@stored("sweep-*.csv")
def test_a_stored_sweep_opens_whole_and_resumes(path, tmp_path):
    assert wf.load_sweep(path).to_csv() == path.read_text()
    (copy := tmp_path / "rows.csv").write_text(path.read_text())
    machine = FIXTURES / "machine-format-1-wafer.toml"
    options = {"algorithm": "best,split", "machine": machine, "op": "max", "simulate": True}
    assert wf.sweep("allreduce", "4,3x3", 9, out=copy, **options).resumed == 4


@pytest.mark.parametrize("routing", ["switched", "static"])
def test_a_stored_sweep_resumes_though_its_built_in_machine_has_gained_keys(routing, tmp_path):
    (copy := tmp_path / "rows.csv").write_text(
        (FIXTURES / f"wse2-sweep-format-1-{routing}.csv").read_text()
    )
    options = {"routing": routing, "machine": as_released("wse2"), "out": copy}
    with pytest.raises(wf.InputError, match="Choose another file"):
        wf.sweep("reduce", "4,9", 8, queues="2-4", **options)
    assert wf.sweep("reduce", "4,9,12", 8, **options).resumed == 2
    assert wf.sweep("reduce", "4,9,12", 8, **options).resumed == 3


def test_a_stored_sweep_takes_no_rows_of_another_launch(tmp_path):
    text = (FIXTURES / "wse2-sweep-format-1-switched.csv").read_text()
    (copy := tmp_path / "rows.csv").write_text(text)
    with pytest.raises(wf.InputError, match="on wse2 from when it had other figures"):
        wf.sweep("reduce", "4,9,12", 8, out=copy)
    assert copy.read_text() == text


def test_checking_a_plan_for_another_machine_times_the_same_tree_there():
    plan = wf.plan("reduce", 16, 8, machine=as_released("wse2"))
    moved = wf.check(plan, machine=as_released("wse3")).plan
    assert (plan.cycles, moved.cycles) == (148, 180)  # as the first release gave
    assert wf.simulate(moved).cycles == 180


def test_resuming_corrects_every_row_of_an_earlier_release(tmp_path):
    """One row is given a wrong time, as an earlier timer might have. It is not asked for again."""
    text = (FIXTURES / "wse2-sweep-format-1-switched.csv").read_text()
    (copy := tmp_path / "rows.csv").write_text(text.replace(",0,0,128,", ",0,0,100,"))
    assert wf.sweep("reduce", "4,12", 8, machine=as_released("wse2"), out=copy).resumed == 1
    assert [row.cycles for row in wf.load_sweep(copy).rows[:2]] == [98, 128]
