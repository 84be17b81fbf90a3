"""`emit` in a folder that holds a user's own files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import waferfold as wf

FIRST, SECOND = (f"emit allreduce --grid 6x4 --length {length}" for length in (4, 300))
MODULE = ["allreduce_layout.csl", "allreduce_pe.csl"]
EVERY_FILE = [*MODULE, "README.md", "idle.csl", "kernel.csl", "layout.csl", "plan.json", "run.py"]


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def fill(folder, files):
    Path(folder).mkdir(exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text)
    return files


def named_in(refusal):
    return refusal.err.split(" holds ")[1].split(", which")[0].split(", ")


def test_the_output_is_the_same_on_every_run(cli):
    assert cli(FIRST, "--out", "here").status == 0
    command = [sys.executable, "-m", "waferfold", *FIRST.split(), "--out", "there"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert contents("here") == contents("there")


def test_just_the_module_is_written_beside_a_users_project(cli):
    mine = fill("k", {"layout.csl": "mine", "run.py": "mine", "README.md": "mine"})
    assert json.loads(cli(f"{FIRST} --out k --module-only --format json").out)["files"] == MODULE
    assert "README" not in cli(f"{SECOND} --out k --module-only").out
    whole = wf.emit("allreduce", "6x4", 300).files
    assert contents("k") == mine | {name: whole[name] for name in MODULE}


def test_our_own_unedited_files_are_replaced_with_no_flag(cli):
    mine = fill("k", {"notes.txt": "mine", "timings.csv": "mine"})
    for job, folder in ((FIRST, "k"), (SECOND, "k"), (SECOND, "fresh")):
        assert cli(job, "--out", folder).status == 0
    assert contents("k") == contents("fresh") | mine


def test_other_line_ends_are_no_edit_and_a_files_mode_is_kept(cli):
    cli(f"{FIRST} --out k")
    for path in Path("k").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    Path("k/run.py").chmod(0o750)
    assert cli(f"{SECOND} --out k").status == 0
    assert Path("k/run.py").stat().st_mode & 0o777 == 0o750


def test_a_users_own_files_are_listed_and_need_force(cli):
    mine = fill("k", {"a.txt": "mine", "layout.csl": "mine", "run.py": ""})
    (refusal := cli(f"{FIRST} --out k")).refused("--force", "--module-only")
    assert (named_in(refusal), contents("k")) == (["layout.csl", "run.py"], mine)
    assert cli(f"{FIRST} --out k --force").status == 0
    assert contents("k") == wf.emit("allreduce", "6x4", 4).files | {"a.txt": "mine"}


@pytest.mark.parametrize("name", EVERY_FILE)
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "mine",
        lambda text: " " + text,
        lambda text: text + "mine",
        lambda text: text[:-1] + " mine\n",
        lambda text: text[:-1] + "\nmine\n",
    ],
)
def test_any_edit_is_kept(cli, name, edit):
    cli(f"{FIRST} --origin 1,1 --out k")
    fill("k", {name: edit(Path("k", name).read_text())})
    held = contents("k")
    for job in (FIRST, SECOND):
        refusal = cli(f"{job} --origin 1,1 --out k")
        assert (named_in(refusal), contents("k")) == ([name], held)


def test_our_file_under_another_name_is_the_users(cli):
    cli(f"{FIRST} --out k")
    Path("k/allreduce_pe.csl").replace("k/kernel.csl")
    assert named_in(cli(f"{SECOND} --out k")) == ["kernel.csl"]


def test_what_is_no_text_file_is_not_replaced(cli):
    Path("k/run.py").mkdir(parents=True)
    Path("k/layout.csl").symlink_to("nowhere")
    Path("k/plan.json").write_bytes(b"\xff\x00")
    assert named_in(cli(f"{FIRST} --out k")) == ["layout.csl", "run.py", "plan.json"]
    cli(f"{FIRST} --out k --force").refused("run.py", "folder")
    assert sorted(path.name for path in Path("k").iterdir()) == [
        "layout.csl",
        "plan.json",
        "run.py",
    ]


def test_a_link_to_our_file_is_the_users(cli):
    cli(f"{FIRST} --module-only --out shared")
    Path("k").mkdir()
    Path("k", MODULE[1]).symlink_to(Path("shared", MODULE[1]).absolute())
    assert named_in(cli(f"{SECOND} --out k")) == [MODULE[1]]


def test_the_module_alone_says_how_to_build_it_and_has_no_origin(cli):
    cli(f"{FIRST} --module-only --dtype bf16 --out k")
    assert "--fp16-format=bf16" in contents("k")[MODULE[1]]
    cli(f"{FIRST} --module-only --origin 1,1 --out k").refused("origin", "x0")


def test_missing_parent_folders_are_made(cli):
    assert cli(f"{FIRST} --out a/b/c").status == 0
    assert set(MODULE) < set(contents("a/b/c"))
    cli(f"{FIRST} --out a/b/c/run.py/d/e").refused("run.py is a file")


def test_an_emission_can_be_saved_later(tmp_path):
    emitted = wf.emit("reduce", 4, 2)
    fill(tmp_path, {"run.py": "mine"})
    with pytest.raises(wf.InputError, match=r"holds run\.py, which"):
        emitted.save(tmp_path)
    emitted.save(tmp_path, force=True)
    assert contents(tmp_path) == emitted.files
