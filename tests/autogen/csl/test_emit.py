import json
import os
import random
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT
from csl_host import Runtime
from csl_reader import run_modules
from csl_syntax import CslError, builtins_in, parse

import waferfold as wf
from waferfold.perfmodel.vector import Vector
from waferfold.support.errors import CheckError, InputError
from waferfold.validation.simulator.run import run_program

pytestmark = pytest.mark.filterwarnings("ignore:this budget caps")

COLLECTIVES = ("reduce", "broadcast", "allreduce")
MACHINES = ("wse2", "wse3")
SMALL = "emit allreduce --grid 6x4 --length 4"


def simulate(kernel, machine, dtype="f32"):
    """The cycles, and the memory before and after as [y, x, element]. The sums are exact."""
    program = kernel.program()
    shape = kernel.height, kernel.width, program.words
    before = np.random.default_rng(0).integers(1, 9, shape)
    real, bits = (np.float32, np.int32) if dtype == "f32" else (np.float16, np.uint16)
    memory = before.astype(real).view(bits).astype(np.int32).reshape(-1, program.words)
    run = run_program(program, machine, memory, Vector(program.words, dtype), kernel.op)
    return run.cycles, before, memory.astype(bits).view(real).reshape(shape)


def is_right(before, after, collective, root, axis="both", op="sum"):
    across = {"x": (1,), "y": (0,), "both": (0, 1)}[axis]
    roots = tuple(
        slice(at, at + 1) if i in across else slice(None) for i, at in enumerate(root[::-1])
    )
    if collective == "broadcast":
        return np.all(after == before[roots])
    result = getattr(before, op)(axis=across, keepdims=True)
    return np.all((after[roots] if collective == "reduce" else after) == result)


def read(emitted, origin=(0, 0), runs=1, files=None):
    """The module in a kernel that has a spare column and row beyond it."""
    plan, name = emitted.plan, emitted.plan.collective
    size = origin[0] + plan.grid.width + 1, origin[1] + plan.grid.height + 1
    vector, modules = plan.request.vector, {name: (origin, *emitted.resources["task_ids"])}
    arch, files = plan.machine.architecture, files or emitted.files
    return run_modules(files, arch, size, modules, vector.length, vector.dtype, [name] * runs)


def ids_in(kernel):
    return {
        "colors": sorted({color for _, _, color in kernel.routes}),
        "input_queues": sorted({queue for pe in kernel.pes for queue in pe.queues["input"]}),
        "output_queues": sorted({queue for pe in kernel.pes for queue in pe.queues["output"]}),
        "task_ids": sorted({task for pe in kernel.pes for task in pe.tasks}),
    }


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def random_case(seed):
    rng = random.Random(seed)
    collective, machine = COLLECTIVES[seed % 3], MACHINES[seed % 2]
    grid = rng.choice(
        [(rng.randint(2, 50), rng.randint(2, 4)), (rng.randint(2, 9), rng.randint(2, 20))]
    )
    dtype, op = rng.choice([("f32", "sum"), ("f32", "max"), ("f16", "sum")])
    axis = rng.choice(["both", "both", "x", "y"])
    root = rng.randrange(grid[0]) * (axis != "y"), rng.randrange(grid[1]) * (axis != "x")
    options = {
        "machine": machine,
        "dtype": dtype,
        "op": "sum" if collective == "broadcast" else op,
        "axis": axis,
        "root": root,
        "colors": rng.sample(range(21), rng.randint(4, 9)),
        "queues": rng.sample(range(2, 8), rng.randint(3, 6)),
    }
    origin = rng.randrange(4), rng.randrange(4)
    return (collective, grid, rng.choice([1, 4, 30, 120])), options, origin


@pytest.mark.parametrize("seed", range(30))
def test_the_text_runs_to_the_right_result_in_time_and_within_its_budget(seed):
    (collective, (width, height), length), options, (x0, y0) = random_case(seed)
    emitted = wf.emit(collective, (width, height), length, origin=(x0, y0), **options)
    plan, inside = emitted.plan, np.s_[y0 : y0 + height, x0 : x0 + width]
    task = collective, options["root"], options["axis"], options["op"]

    kernel = read(emitted, (x0, y0))
    cycles, before, after = simulate(kernel, plan.machine, options["dtype"])
    assert is_right(before[inside], after[inside], *task)
    assert cycles == pytest.approx(plan.cycles, rel=0.04)
    assert all(x0 <= x < x0 + width and y0 <= y < y0 + height for x, y, _ in kernel.routes)

    used = ids_in(kernel)
    assert used == {key: emitted.resources[key] for key in used}
    assert set(used["colors"]) <= set(options["colors"])
    assert {*used["input_queues"], *used["output_queues"]} <= set(options["queues"])
    if options["machine"] == "wse2":
        assert set(used["output_queues"]) <= {2, 3, 4, 5}
        assert not set(used["task_ids"]) & set(used["colors"])

    _, before, after = simulate(read(emitted, (x0, y0), runs=2), plan.machine, options["dtype"])
    for run in (np.s_[..., :length], np.s_[..., length:]):
        assert is_right(before[inside][run], after[inside][run], *task)


def changes(text):
    """The text with one number changed: each colour and count of each role, and the length."""
    table = re.search(r"const ROLES = .*?\{(.*?)\};", text, re.S)
    roles = [
        m for m in re.finditer(r"\d+(?=,)", text) if table.start(1) <= m.start() < table.end(1)
    ]
    colors = re.search(r"const COLORS = .*?\{ (\d+)", text)
    length = re.search(r"const LENGTH: i16 = (\d+)", text)
    size, routes = (
        int(re.search(rf"{n}: u32 = (\d+)", text)[1]) for n in ("ROLE_SIZE", "FIRST_ROUTE")
    )
    spans = [m.span() for i, m in enumerate(roles) if 0 < i % size < routes and m[0] != "255"]
    for start, end in (*spans, colors.span(1), length.span(1)):
        for step in (-1, 1):
            yield f"{text[:start]}{int(text[start:end]) + step}{text[end:]}"


@pytest.mark.parametrize("machine", MACHINES)
def test_changing_one_colour_or_one_count_fails(machine):
    emitted = wf.emit("allreduce", (4, 3), 4, machine=machine, algorithm="tree")

    def works(files):
        try:
            _, before, after = simulate(
                read(emitted, files=emitted.files | files), emitted.plan.machine
            )
        except (CslError, CheckError):
            return False
        return is_right(before[:3, :4], after[:3, :4], "allreduce", (0, 0))

    layout, pe = emitted.files["allreduce_layout.csl"], emitted.files["allreduce_pe.csl"]
    changed = [{"allreduce_layout.csl": text} for text in changes(layout)]
    for old, new in ((".extent = LENGTH", ".extent = LENGTH - 1"), ("@fadds", "@fmaxs")):
        changed += [
            {"allreduce_pe.csl": pe[: found.start()] + new + pe[found.end() :]}
            for found in re.finditer(re.escape(old) + r"(?!, \.output_queue)", pe)
        ]
    assert works({})
    assert len(changed) > 50
    assert not [files for files in changed if works(files)]


@pytest.mark.parametrize("machine", MACHINES)
def test_two_modules_with_their_own_budgets_live_in_one_kernel(machine):
    rows = wf.emit(
        "allreduce", (7, 5), 6, machine=machine, axis="x", name="rows", colors="0-3", queues="2,3,6"
    )
    block = wf.emit(
        "reduce", (4, 4), 6, machine=machine, name="block", colors="4-7", queues="4,5,7", task_id=9
    )
    modules = {"rows": ((0, 0), 8), "block": ((2, 1), 9)}
    files = rows.files | block.files
    first, second = (
        ids_in(run_modules(files, machine, (7, 5), {n: at}, 6)) for n, at in modules.items()
    )
    assert not any(set(first[key]) & set(second[key]) for key in first)

    kernel = run_modules(files, machine, (7, 5), modules, 6)
    _, before, after = simulate(kernel, rows.plan.machine)
    assert is_right(before[..., :6], after[..., :6], "allreduce", (0, 0), "x")
    assert is_right(before[1:, 2:6, 6:], after[1:, 2:6, 6:], "reduce", (0, 0))


@pytest.fixture(scope="module")
def every_kind():
    return [
        wf.emit(collective, (12, 6), 4, machine=machine, **options)
        for collective in COLLECTIVES
        for machine in MACHINES
        for options in ({}, {"dtype": "f16", "origin": (2, 1)}, {"op": "max", "axis": "y"})
        if (collective, options.get("op")) != ("broadcast", "max")
    ]


def test_every_file_parses(every_kind):
    for emitted in every_kind:
        texts = [text for name, text in emitted.files.items() if name.endswith(".csl")]
        assert len([parse(text) for text in texts]) >= 4
        compile(emitted.files["run.py"], "run.py", "exec")
    with pytest.raises(CslError, match="syntax"):
        parse(every_kind[0].files["kernel.csl"] + "}")


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Run the host script on the example's text. `spoil` may change memory after each launch."""

    def run(*arguments, spoil=lambda memory: None, **options):
        emitted = wf.emit(*arguments, out=tmp_path, **options)
        machine, vector = emitted.plan.machine, emitted.plan.request.vector

        def execute(kernel, memory):
            run_program(kernel.program(), machine, memory, vector, kernel.op)
            spoil(memory)

        sdk = SimpleNamespace(
            SdkRuntime=lambda *_, **__: Runtime(emitted.files, machine.architecture, execute),
            MemcpyDataType=SimpleNamespace(MEMCPY_16BIT=16, MEMCPY_32BIT=32),
            MemcpyOrder=SimpleNamespace(ROW_MAJOR=0),
        )
        monkeypatch.setitem(sys.modules, "cerebras.sdk.runtime.sdkruntimepybind", sdk)
        monkeypatch.setattr(sys, "argv", ["run.py"])
        runpy.run_path(str(tmp_path / "run.py"), run_name="__main__")

    return run


@pytest.mark.parametrize("seed", range(6))
def test_the_host_script_passes_on_the_example(run_example, seed, tmp_path):
    (collective, grid, _), options, origin = random_case(seed)
    run_example(collective, grid, 3, origin=origin, **options)
    assert re.fullmatch(r"plan,cycles\nplan.json,\d+\n", (tmp_path / "timings.csv").read_text())


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_the_host_script_notices_one_wrong_element(run_example, collective, dtype):
    def spoil(memory):
        memory[0 if collective == "reduce" else -1, -1] ^= 1 << (22 if dtype == "f32" else 9)

    with pytest.raises(AssertionError, match="Mismatched elements: 1 "):
        run_example(collective, (4, 3), 3, dtype=dtype, spoil=spoil)


def test_the_docs_name_an_official_example_for_each_builtin(every_kind):
    texts = [text for e in every_kind for name, text in e.files.items() if name.endswith(".csl")]
    lines = (ROOT / "docs" / "emit.md").read_text().splitlines()
    table = "\n".join(line for line in lines if line.startswith("|"))
    assert builtins_in("\n".join(texts)) - builtins_in(table) == set()


def test_the_command_and_the_readme_say_what_is_untested(cli):
    printed = cli(SMALL, "--out", "k").out
    for text in (printed, Path("k/README.md").read_text()):
        assert "not been through the vendor's compiler" in " ".join(text.split())
        assert "fitted on other code" in " ".join(text.split())


def test_the_output_is_the_same_on_every_run(cli):
    assert cli(SMALL, "--out", "here").status == 0
    command = [sys.executable, "-m", "waferfold", *SMALL.split(), "--out", "there"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert contents("here") == contents("there")


@pytest.mark.parametrize("seed", range(6))
def test_the_plan_that_is_inspected_is_the_one_emitted(seed, tmp_path):
    arguments, options, _ = random_case(seed)
    plan = wf.plan(*arguments, routing="static", **options)
    emitted = wf.emit(*arguments, **options)
    assert json.loads(emitted.files["plan.json"]) == json.loads(json.dumps(plan.to_dict()))
    plan.save(tmp_path / "plan.json")
    assert wf.emit(plan=tmp_path / "plan.json").files == emitted.files


def test_a_saved_plan_is_written_even_if_it_is_not_the_best(tmp_path):
    plan = wf.plan("reduce", 20, 1, algorithm="chain", routing="static")
    plan.save(tmp_path / "chain.json")
    cycles, _, _ = simulate(read(wf.emit(plan=tmp_path / "chain.json")), plan.machine)
    assert cycles == pytest.approx(plan.cycles, rel=0.04)
    assert cycles > 1.04 * wf.emit("reduce", 20, 1).plan.cycles


def test_a_saved_plan_that_cannot_be_written_says_why(cli):
    wf.plan("reduce", 8, 4).save("switched.json")
    wf.plan("reduce", 8, 4, routing="static").save("static.json")
    wf.plan("reduce", 8, 4, routing="static", dtype="i32").save("whole.json")
    cli("emit --out k --plan switched.json").refused("--routing static")
    cli("emit --out k --plan static.json --colors 0-3").refused("not both")
    cli("emit --out k --plan whole.json").refused("i32")
    assert not Path("k").exists()


@pytest.mark.parametrize(
    ("job", "colors", "queues"),
    [
        ("allreduce --grid 8x8", 2, 6),
        ("allreduce --grid 8x8", 9, 1),
        ("reduce --grid 9x9 --root 4,4", 2, 2),
        ("reduce --grid 6 --algorithm star", 3, 3),
        ("allreduce --grid 16 --algorithm tree", 3, 3),
        ("broadcast --grid 8x8", 1, 1),
    ],
)
def test_a_refusal_names_a_budget_that_would_do(cli, job, colors, queues):
    def emit(colors, queues):
        return cli(f"emit {job} --length 4 --out k --colors 0-{colors - 1} --queues 2-{queues + 1}")

    refusal = emit(colors, queues)
    refusal.refused("--colors", "--queues")
    assert not Path("k").exists()
    needed = re.search(r"needs (\d+) colours? and (\d+) queues", refusal.err)
    assert emit(int(needed[1]), int(needed[2])).status == 0


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_vector_too_long_is_refused_with_the_longest_that_fits(cli, dtype):
    job = f"emit reduce --grid 3 --dtype {dtype} --out k --length"
    refusal = cli(job, 30_000)
    refusal.refused("memory")
    longest = int(re.search(r"at most ([\d,]+)", refusal.err)[1].replace(",", ""))
    cli(job, longest + 1).refused("memory")
    assert cli(job, longest).status == 0


@pytest.mark.parametrize(
    ("more", "word"),
    [
        ("--dtype f16 --packed", "unpacked"),
        ("--op min", "min"),
        ("--routing switched", "static"),
        ("--queues 6,7", "output queue"),
        ("--task-id 21", "task id"),
        ("--colors 8-14 --task-id 8", "task id"),
        ("--origin 749,0", "origin"),
        ("--name ../up", "name"),
        ("--out=", "empty"),
    ],
)
def test_what_cannot_be_written_is_refused(cli, more, word):
    cli(f"{SMALL} --out k {more}").refused(word)
    assert not list(Path().iterdir())


def test_a_folder_with_other_files_needs_force(cli):
    assert cli(SMALL, "--out", "k").status == cli(SMALL, "--out", "k").status == 0
    fresh = contents("k")
    for name in ("kernel.csl", "notes.txt"):
        Path("k", name).write_text("mine")
        held = contents("k")
        cli(SMALL, "--out", "k").refused(name, "--force")
        assert contents("k") == held
        assert cli(SMALL, "--out", "k", "--force").status == 0
    assert contents("k") == fresh | {"notes.txt": "mine"}


@pytest.mark.parametrize("name", ['x"""; boom() #', "x\nboom();", "x\u2028boom() \\", "boom " * 15])
def test_a_machines_name_stays_a_comment(name):
    plain = wf.emit("reduce", 4, 2)
    try:
        named = wf.emit("reduce", 4, 2, machine=replace(plain.plan.machine, name=name))
    except InputError as refusal:
        assert not name.isprintable(), refusal
        return
    for file, mark in ((file, "//" if file.endswith(".csl") else "#") for file in named.files):
        if file.endswith((".csl", ".py")):
            texts = plain.files[file], named.files[file]
            code = [[x for x in text.splitlines() if not x.startswith(mark)] for text in texts]
            assert code[0] == code[1]


@pytest.mark.skipif(
    not shutil.which("cslc"), reason="cslc, the vendor's compiler, is not on the PATH"
)
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_the_example_compiles_and_runs(collective, machine, tmp_path):
    readme = wf.emit(collective, (5, 3), 4, machine=machine, out=tmp_path).files["README.md"]
    for tool in ("cslc", "cs_python"):
        command = re.search(rf"^\s*({tool} .*)", readme.replace("\\\n", " "), re.M)[1]
        subprocess.run(shlex.split(command), cwd=tmp_path, check=True, timeout=1200)


def test_an_emission_can_be_saved_later(tmp_path):
    emitted = wf.emit("reduce", 4, 2)
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(wf.InputError, match="other files"):
        emitted.save(tmp_path)
    emitted.save(tmp_path, force=True)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == emitted.files | {
        "mine.txt": "mine"
    }
