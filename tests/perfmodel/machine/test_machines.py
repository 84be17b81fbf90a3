import re
import tomllib
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

from waferfold import InputError, Wafer, load_machine, machines
from waferfold.perfmodel.machine import files as machine_files
from waferfold.perfmodel.machine.files import built_in_names, machine_from_dict

FOLDER = Path(machine_files.__file__).parent / "built_in"
DOCS = ROOT / "docs" / "reference" / "machines.md"
BASE = 'base = "wse2"\n'
LEAST = 'kind = "wafer"\nclock_mhz = 1100\nhop_cycles = 3\nramp_cycles = 4\n'


@pytest.fixture
def show(cli):
    def run(content, *more):
        Path("mine.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("machines mine.toml", *more)

    return run


def row(run, key):
    (line,) = [line for line in run.out.splitlines() if line.startswith(f"  {key} ")]
    return re.split(r"\s{2,}", line.strip())[1:]


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_equals_its_validated_reading(name):
    fast = load_machine(name)
    checked = machine_from_dict(tomllib.loads((FOLDER / f"{name}.toml").read_text("utf-8")), name)
    assert (fast.name, fast, fast.sources) == (name, checked, checked.sources)
    assert machine_from_dict(fast.to_dict(), name).to_dict() == fast.to_dict()


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_has_a_source_for_every_figure(name):
    machine = load_machine(name)
    assert {key.split(".")[0] for key in machine.sources} == set(machine.figures())
    assert all(source.note for source in machine.sources.values())


def test_the_listing(cli):
    listed = cli("machines --format json").json["machines"]
    assert {"wse1", "wse2", "wse2-ideal", "wse3"} <= {machine["name"] for machine in listed}
    assert load_machine("wse3").to_dict() in listed
    assert row(cli("machines"), "wse2") == ["wafer", "Cerebras WSE-2, the wafer of the CS-2"]


@pytest.mark.parametrize(
    "line",
    [
        "plan reduce --grid 8 --length 4",
        "simulate p.json",
        "emit reduce --grid 8 --length 4 --out kernel",
        "sweep reduce --grid 8 --length 4 --format text",
        "formula chain --grid 8 --length 4",
        "crossover chain tree --grid 8",
        "compare allreduce --bytes 4 --count 8",
    ],
)
@pytest.mark.parametrize(
    ("machine", "said"),
    [("wse3", "wse3 is timed as the vendor's sim"), ("wse3-hardware", "timed as real hardware")],
)
def test_a_report_says_which_wse3_it_is_for(cli, line, machine, said):
    cli("plan reduce --grid 8 --length 4 --out p.json")
    assert said in " ".join(cli(f"{line} --machine {machine}").out.split())


def test_a_cs3_has_the_hardware_and_a_changed_timing_is_neither(cli):
    machine = cli("plan reduce --grid 8 --length 4 --machine cs3 --format json").json["machine"]
    assert (machine["name"], machine["timed_on"]) == ("wse3-hardware", "hardware")
    assert load_machine("wse3-hardware", memory_bytes=999).timed_on == "hardware"
    assert load_machine("wse3-hardware", ramp_cycles=1).timed_on is None


def test_one_machine(cli):
    assert cli("machines WSE-3 --format json").json == load_machine("wse3").to_dict()
    run = cli("machines wse3")
    assert row(run, "height") == ["1,170", "published", "as width"]
    assert row(run, "gap_cycles")[:2] == ["39", "assumed"]
    assert row(run, "hop_cycles")[:2] == ["2", "fitted"]
    assert row(run, "switchable_colors")[0] == "0-9,12-13,16-17,20"


def test_a_changed_figure_loses_its_source(show):
    run = show(BASE + "gap_cycles = 12\nlaunch_cycles = 45\nclock_mhz = 850.125\n")
    assert run.out.startswith("mine (wafer)")
    assert row(run, "gap_cycles") == ["12", "given"]
    assert row(run, "clock_mhz") == ["850.125", "given"]
    assert row(run, "launch_cycles")[:2] == ["45", "assumed"]


def test_a_file_may_give_its_own_sources(show):
    run = show(BASE + 'gap_cycles = 12\n[sources]\ngap_cycles = {basis = "fitted", note = "ours"}')
    assert row(run, "gap_cycles") == ["12", "fitted", "ours"]
    assert row(run, "width")[:2] == ["750", "published"]


def test_the_defaults(show):
    found = show(LEAST, "--format", "json").json
    assert (found["hop_cycles"], found["gap_cycles"], found["memory_bytes"]) == (3, 0, 49152)
    assert "width" not in found


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_file_however_it_was_saved(show, encoding, ending):
    text = (BASE + 'name = "Zürich"\nGap_Cycles = 12\n').replace("\n", ending)
    found = show(text.encode(encoding), "--format", "json").json
    assert (found["name"], found["gap_cycles"], found["width"]) == ("Zürich", 12, 750)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gap_cycle = 1", ["'gap_cycle'", "Did you mean 'gap_cycles'"]),
        ("gap_cycles = -1", ["gap_cycles", "-1"]),
        ('gap_cycles = "12"', ["gap_cycles", "integer"]),
        ("gap_cycles = true", ["gap_cycles", "integer"]),
        ("gap_cycles = 1.5", ["gap_cycles", "1.5"]),
        ("gap_cycles = ", ["gap_cycles", "TOML"]),
        ("gap_cycles = 1\ngap_cycles = 2", ["gap_cycles"]),
        ("gap_cycles = 1\nGAP_CYCLES = 2", ["twice"]),
        ("hop_cycles = 0", ["hop_cycles"]),
        ("clock_mhz = nan", ["clock_mhz"]),
        ("clock_mhz = inf", ["clock_mhz"]),
        ("colors = [1, 1]", ["colors", "twice"]),
        ("colors = [1, 256]", ["colors", "256"]),
        ("format = 2", ["format", "Upgrade"]),
        ("format = true", ["format"]),
        ('kind = "waffer"', ["kind", "Did you mean 'wafer'"]),
        ("sources = 3", ["sources"]),
        ('sources.width = {basis = "guessed"}', ["sources.width.basis", "guessed"]),
        ('sources.width = {basis = "fitted", nte = ""}', ["sources.width.nte"]),
        ('sources.widht = {basis = "fitted"}', ["'widht'", "Did you mean 'width'"]),
        pytest.param("width = " + "9" * 5000, ["digits"], id="digits"),
        pytest.param("colors = " + "[" * 5000 + "]" * 5000, ["nested"], id="nested"),
    ],
)
def test_a_broken_file_names_the_key(show, line, words):
    show(f"{BASE}{line}\n").refused("mine.toml", *words)


@pytest.mark.parametrize("key", ["kind", "clock_mhz", "hop_cycles", "ramp_cycles"])
def test_a_missing_key(show, key):
    show(re.sub(f"{key}.*\n", "", LEAST)).refused(f"'{key}' is missing")


def test_no_such_machine(cli, show):
    cli("machines wse2-idael").refused("Did you mean 'wse2-ideal'")
    cli("machines absent.toml").refused("cannot read absent.toml")
    show('base = "wse2-idael"').refused("base", "Did you mean 'wse2-ideal'")
    with pytest.raises(InputError, match="a name, a TOML file or a Machine"):
        machines(3)


def test_keywords_are_checked_as_a_file_is():
    changed = load_machine("wse2", gap_cycles=np.int64(12))
    assert (changed.gap_cycles, changed.basis("gap_cycles")) == (12, "given")
    with pytest.raises(InputError, match="hop_cycles"):
        load_machine("wse2", hop_cycles=0)


def test_the_docs_name_every_key_and_their_examples_load(show):
    text = DOCS.read_text("utf-8")
    assert [field.name for field in fields(Wafer) if f"`{field.name}`" not in text] == []
    examples = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert {show(example).status for example in examples} == {0}
