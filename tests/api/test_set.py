"""`--set NAME=VALUE` gives what a machine file with that figure gives, in every command."""

import shlex
from pathlib import Path

import pytest
from conftest import ROOT

import waferfold as wf

PLAN = "plan reduce --grid 6 --length 8"
STEP = "gpt3-1.3b --batch 64 --count 8"


def printed_emit(report):
    (line,) = (line for line in report.splitlines() if "waferfold emit" in line)
    return shlex.split(line)[1:]


@pytest.mark.parametrize(
    ("line", "base", "key", "value"),
    [
        (PLAN, "wse2", "ramp_cycles", 7),
        ("check p.json", "wse2", "colors", [5, 6, 7]),
        ("simulate p.json", "wse2", "hop_cycles", 3),
        ("formula chain --grid 8 --length 4", "wse3", "ramp_cycles", 0),
        ("crossover chain star --grid 4", "wse2-ideal", "ramp_cycles", 9),
        ("calibrate t.csv --fit launch", "wse2", "hop_cycles", 2),
        ("compare allreduce --bytes 64 --count 4", "wse2", "clock_mhz", 1100.5),
        (f"compare train {STEP}", "dgx-a100", "peak_flops", 1e15),
        (f"train {STEP}", "cs2", "efficiency", 0.1),
    ],
)
def test_a_setting_does_what_a_file_does(cli, line, base, key, value):
    def result(*more):
        found = cli(f"{line} --format json", *more).json
        return {key: value for key, value in found.items() if "wall" not in key}

    cli(f"{PLAN} --out p.json")
    Path("t.csv").write_text("algorithm,grid,length,cycles\nchain,8,4,200\nchain,8,64,260\n")
    Path("m.toml").write_text(f'base = "{base}"\nname = "mine"\n{key} = {value}')
    setting = f"{key}={str(value).strip('[]')}"
    Path("b.toml").write_text(f'base = "{base}"\nname = "mine"')
    from_file = result("--machine", "m.toml")
    assert result("--machine", "b.toml", "--set", setting, "--set", "name=mine") == from_file
    assert result("--machine", "b.toml") != from_file
    assert f"{base} ({key}=" in " ".join(cli(line, "--machine", base, "--set", setting).out.split())


@pytest.mark.parametrize("machine", ["wse2", "cs3", "my chip.toml"])
def test_the_printed_command_writes_that_very_plan(cli, machine):
    Path("my chip.toml").write_text('base = "wse3"\ngap_cycles = 1')
    run = cli(f"{PLAN} --set ramp=9 --set colors=4-9 --out p.json", "--machine", machine)
    assert cli("", *printed_emit(run.out)).status == 0
    planned, written = wf.load_plan("p.json"), wf.load_plan("kernel/plan.json")
    assert (written.machine, written.cycles) == (planned.machine, planned.cycles)
    assert (planned.machine.ramp_cycles, planned.machine.colors) == (9, (4, 5, 6, 7, 8, 9))
    assert planned.machine.basis("ramp_cycles") == "given"


def test_a_machine_changed_in_python_is_printed_as_settings(cli):
    once = wf.load_machine("wse2", gap_cycles=1, full_duplex=True, width=None)
    twice = wf.load_machine(once, gap_cycles=2, input_queues=[2, 3, 4])
    assert twice.name == "wse2 (gap_cycles=2, full_duplex=true, width=none, input_queues=2-4)"
    cli("", *printed_emit(str(wf.plan("reduce", 6, 8, machine=twice))))
    assert wf.load_plan("kernel/plan.json").machine == twice
    impostor = wf.load_machine("wse2", name="wse2 (gap_cycles=2)", gap_cycles=3)
    assert "--plan" in printed_emit(str(wf.plan("reduce", 6, 8, machine=impostor)))
    assert (
        wf.load_machine(wf.load_machine("wse2", name="x" * 200), fifos=0).name[-9:] == "(changed)"
    )


def test_a_plan_or_a_kernel_keeps_its_own_machine_under_the_settings(cli):
    cli(f"{PLAN} --machine wse3 --out p.json")
    assert (
        cli("simulate p.json --set ramp=0 --format json").json["machine"] == "wse3 (ramp_cycles=0)"
    )
    Path("k.toml").write_text(
        'machine = "wse3"\ngrid = 4\n[calls.sum]\ncollective = "reduce"\nlength = 8'
    )
    changed = wf.load_machine("wse3", hop_cycles=9)
    found = cli("kernel k.toml --set hop=9 --format json").json
    assert found["machine"] == changed.name
    assert found["cycles"] == wf.kernel("k.toml", machine=changed).cycles


def test_the_levels_of_a_network_are_set_together_or_alone(cli):
    line = "machines dgx-h100 --format json --set network.2.hop_seconds=2e-6"
    levels = cli(f"{line} --set network.hop_seconds=1e-6").json["network"]
    assert [level["hop_seconds"] for level in levels] == [1e-6, 2e-6]


def test_a_setting_reaches_the_software_that_is_asked_for(cli):
    line = f"{STEP} --machine dgx-a100 --software fsdp --format json"
    slow = cli(f"train {line} --set efficiency=0.05").json["step_seconds"]
    assert slow > 2 * cli(f"train {line}").json["step_seconds"]
    assert cli(f"compare train {line} --set efficiency=0.05").json["rows"][0]["seconds"] == slow


def test_compare_changes_each_machine_that_has_the_key(cli):
    line = "compare allreduce --bytes 64 --machine wse2:4 --machine anton3 --format json"
    rows = cli(f"{line} --set hop=2").json["rows"]
    assert [(row["machine"], row["participants"]) for row in rows] == [
        ("wse2 (hop_cycles=2)", 4),
        ("anton3", 512),
    ]
    cli(f"{line} --set swarmx_fan_out=2").refused("unknown key")


def test_a_sweep_that_was_saved_on_a_changed_machine_resumes(tmp_path):
    as_it_was = wf.load_machine("wse2", name="wse2 (changed)", gap_cycles=1)
    job = {"grid": 4, "length": "1,2", "out": tmp_path / "rows.csv"}
    wf.sweep("reduce", machine=as_it_was, **job)
    assert wf.sweep("reduce", machine=wf.load_machine("wse2", gap_cycles=1), **job).resumed == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{PLAN} --set ramp", "NAME=VALUE"),
        (f"{PLAN} --set ramp_cycle=1", "Did you mean 'ramp_cycles'"),
        (f"{PLAN} --set ramp=1..8", "Only sweep takes lists"),
        (f"{PLAN} --set ramp=1.5", "ramp_cycles should be a valid integer"),
        (f"{PLAN} --set ramp=", "ramp_cycles should be a valid integer"),
        (f"{PLAN} --set clock_mhz=nan", "clock_mhz should be a valid number"),
        (f"{PLAN} --set hop=0", "hop_cycles should be greater"),
        (f"{PLAN} --set ramp=1 --set ramp_cycles=2", "set twice"),
        (f"{PLAN} --set colors=7-2", "such as 2,4-7"),
        (f"{PLAN} --set full_duplex=maybe", "true, false"),
        (f"{PLAN} --set width=2", "does not fit"),
        ("machines --set ramp=1", "Name it"),
        ("machines anton3 --set network.9.size=2", "unknown key of anton3"),
        (f"kernel {ROOT / 'missing.toml'} --set ramp=1", "missing.toml"),
    ],
)
def test_a_bad_setting_gets_one_message(cli, line, words):
    cli(line).refused(words)
