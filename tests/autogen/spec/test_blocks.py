"""Blocks: each runs the collective as if it were the whole grid, and an edge may cut it down."""

import json
import random

import numpy as np
import pytest
from csl.cases import read
from csl.kernel import UNWRITTEN
from expansion import check_program
from move_cases import MOVES, moved

import waferfold as wf
from waferfold.autogen.exports.picture import figure
from waferfold.autogen.lowering.resources import resources_of
from waferfold.autogen.spec.collectives import COLLECTIVES

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def options_for(collective):
    if collective == "exchange":
        return {"moves": [(0, 0, 9, 3), (9, 3, 0, 0), (15, 15, 0, 0)]}
    return {"offset": (1, 0), "wrap": True} if collective == "shift" else {}


@pytest.mark.slow
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_blocks_of_16x16_take_the_cycles_of_one_such_grid(collective):
    length, options = 256 if collective == "all-to-all" else 20, options_for(collective)
    grid = "32x32" if collective == "all-to-all" else "64x64"
    plan = wf.plan(collective, grid, length, block="16x16", **options)
    alone = wf.plan(collective, "16x16", length, **options)
    assert (plan.cycles, plan.floor_cycles) == (alone.cycles, alone.floor_cycles)
    assert (plan.alternatives, plan.resources) == (alone.alternatives, alone.resources)
    assert plan.five_term.energy == alone.five_term.energy * plan.grid.size // 256
    run = wf.simulate(plan)
    assert run.correct
    assert run.cycles == wf.simulate(alone).cycles


def block_case(seed):
    rng, collective = random.Random(seed), list(COLLECTIVES)[seed % 10]
    block = rng.choice([(3, 2), (2, 3), (4, 3), (3, 1), (1, 4), (2, 2), (4, 4)])
    grid = tuple(side * rng.randint(1, 2) + rng.randrange(side) for side in block)
    options = {"block": block, "machine": rng.choice(["wse2", "wse3"])}
    length = 144 if collective == "all-to-all" else rng.choice([1, 7, 30, 200])
    if COLLECTIVES[collective].rooted or (collective == "allreduce" and rng.random() < 0.3):
        options["root"] = tuple(rng.randrange(side) for side in block)
    if collective == "shift":
        offset = tuple(rng.randrange(side > 1, side) for side in block)
        options |= {"offset": offset, "wrap": rng.random() < 0.6}
    if collective == "halo":
        options["radius"] = rng.randint(1, 2)
    if rng.random() < 0.25:
        options["starts"] = np.random.default_rng(seed).integers(300, size=grid[::-1])
    return (collective, grid, length), options


def blocks_of(grid, block):
    (width, height), (w, h) = grid, block
    return [np.s_[y : y + h, x : x + w] for y in range(0, height, h) for x in range(0, width, w)]


def is_right_in_block(plan, options, before, after, output):
    """By the definitions. Each array is [y, x, element], for one block."""
    (height, width, length), kind = before.shape, plan.request.kind
    if plan.collective == "halo":
        # As in a whole block, whose PEs beyond the grid's edge send nothing.
        whole = np.full((*options["block"][::-1], length), UNWRITTEN)
        whole[:height, :width] = before
        return np.array_equal(output, moved("halo", whole, UNWRITTEN, **options)[:height, :width])
    if plan.collective in MOVES:
        return np.array_equal(output, moved(plan.collective, before, UNWRITTEN, **options))
    holds = {name: np.zeros(before.shape, bool) for name in ("root", "pieces")} | {"all": True}
    x, y = options.get("root", (0, 0))
    holds["root"][min(y, height - 1), min(x, width - 1)] = True
    for y, row in enumerate(np.array_split(np.arange(length), height)):
        for x, piece in enumerate(np.array_split(row, width)):
            holds["pieces"][y, x, piece] = True
    result = (before * holds[kind.before]).sum(axis=(0, 1))
    return bool(np.all(after == result, where=holds[kind.after]))


@pytest.mark.parametrize("seed", range(80))
def test_every_collective_in_blocks_from_the_plan_to_its_text(seed, tmp_path):
    (collective, grid, length), options = block_case(seed)
    plan = wf.plan(collective, grid, length, **options)
    run, alone = wf.simulate(plan), []
    for block in blocks_of(grid, options["block"]):
        height, width = np.empty(grid[::-1])[block].shape
        own = {key: value for key, value in options.items() if key != "block"}
        if "root" in own:
            own["root"] = min(own["root"][0], width - 1), min(own["root"][1], height - 1)
        if "starts" in own:
            own["starts"] = own["starts"][block]
        alone.append(wf.plan(collective, (width, height), length, **own))
    assert plan.cycles == max(each.cycles for each in alone)
    assert plan.floor_cycles == max(each.floor_cycles for each in alone)
    assert run.correct
    assert run.cycles == max(wf.simulate(each).cycles for each in alone)
    assert plan.resources == resources_of([run.checked.program], plan.request.vector)

    plan.save(tmp_path / "p.json")
    assert wf.load_plan(tmp_path / "p.json").to_dict() == plan.to_dict()
    if plan.cycles:
        kernel = read(wf.emit(plan=tmp_path / "p.json"), (1, 2), runs=2)
        arrays = (each[:, 2:, 1:-1] for each in (kernel.before, kernel.after, kernel.output))
        for call in zip(*arrays, strict=True):
            for block in blocks_of(grid, options["block"]):
                assert is_right_in_block(plan, options, *(each[block] for each in call))


@pytest.mark.parametrize("seed", range(100, 120))
def test_the_example_checks_and_times_each_block(seed, run_example):
    job, options = block_case(seed)
    plan = wf.plan(*job, **options)
    assert plan.cycles
    run_example(wf.emit(plan=plan, origin=(1, 0)))


def test_the_example_notices_a_wrong_block_at_the_edge(run_example):
    def spoil(buffers):
        buffers[-1][0] ^= 1 << 22

    with pytest.raises(AssertionError, match="Mismatched elements: 1 "):
        run_example(wf.emit("allreduce", "5x5", 3, block="3x3"), spoil)


@pytest.mark.parametrize("collective", ["allreduce", "scatter", "halo"])
def test_the_copies_pass_the_route_checker_as_one_program(collective):
    checked = wf.check(wf.plan(collective, "14x11", 40, block="6x4", algorithm="best"))
    check_program(checked.program, checked.schedule, checked.plan.machine)
    assert checked.program.grid == wf.Grid(14, 11)


def test_pieces_are_placed_by_coordinates_within_a_block(monkeypatch):
    monkeypatch.setattr("waferfold.autogen.csl.tables.FEW_SCRIPTS", 0)
    options = {"block": (6, 5), "algorithm": "streaming"}
    emitted = wf.emit("all-gather", "12x10", 47, **options)
    assert "find_shares" in emitted.files["all_gather_pe.csl"]
    kernel = read(emitted, (3, 1))
    for block in blocks_of((12, 10), (6, 5)):
        arrays = (each[0, 1:, 3:-1][block] for each in (kernel.before, kernel.after, kernel.output))
        assert is_right_in_block(emitted.plan, options, *arrays)


def test_an_axis_is_a_block_of_whole_lines():
    for block, axis in (("9x1", "x"), ("1x5", "y"), ("9x5", "both"), ("20x20", "both")):
        plans = (wf.plan("reduce", "9x5", 8, **how) for how in ({"block": block}, {"axis": axis}))
        assert next(plans).to_dict() == next(plans).to_dict()
    lines = wf.plan("reduce", "9x5", 8, block="3x3", axis="y")
    assert lines.to_dict() == wf.plan("reduce", "9x5", 8, block="1x3").to_dict()


def test_an_edge_that_the_named_algorithm_does_not_suit_takes_the_best():
    plan = wf.plan("reduce", "9x4", 64, block="4x4", algorithm="split")
    assert [each["algorithm"] for each in plan.to_dict()["other_blocks"]] == ["optimal"]
    assert wf.simulate(plan).correct
    assert wf.simulate(plan, machine="wse3").correct


def test_your_own_function_is_run_for_each_shape_and_your_own_tree_for_whole_blocks():
    def chain(s):
        s.chain(reversed(s.pes), add=True)

    def in_fours(s):
        s.chain([3, 2, 1, 0], add=True)

    assert wf.simulate(wf.plan("reduce", 11, 5, block=4, algorithm=chain)).correct
    assert wf.simulate(wf.plan("reduce", 11, 5, block=4, tree=wf.Tree(4, [-1, 0, 0, 2]))).correct
    with pytest.raises(wf.CheckError, match="on 3x1 PEs at an edge"):
        wf.plan("reduce", 11, 5, block=4, algorithm=in_fours)


@pytest.mark.parametrize(
    ("how", "pes", "name"),
    [({"axis": "y"}, 30, "column"), ({"block": "5x4"}, 20, "5x4 block")],
)
def test_the_picture_shows_one_whole_group_and_the_graph_all(how, pes, name):
    drawing = wf.plan("reduce", "12x30", 8, **how).drawing()
    (axes, _) = figure(drawing).axes
    (marks,) = (each for each in axes.collections if each.get_label() == "PE")
    assert (len(marks.get_offsets()), len(axes.collections[0].get_segments())) == (pes, pes - 1)
    assert f"the first {name} is shown" in drawing.first.subtitle
    assert sum(layer.sources.size for layer in drawing.layers) + len(drawing.roots) == 360


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("reduce --grid 8x8 --length 4 --block 0x2", ["the block must be W or WxH"]),
        ("reduce --grid 8x8 --length 4 --block 4x4 --root 5,0", ["within a block", "3,3"]),
        ("all-to-all --grid 7x4 --length 16 --block 4x4", ["multiple of 48", "12", "an edge"]),
    ],
)
def test_a_bad_block_gets_one_message(cli, line, words):
    cli(f"plan {line}").refused(*words)


@pytest.mark.parametrize(
    ("edit", "error", "words"),
    [
        (lambda d: d.update(other_blocks=[]), wf.InputError, "every block that an edge cuts"),
        (lambda d: d.update(other_blocks=3), wf.InputError, "must list"),
        (lambda d: d["other_blocks"][0].update(corners=[[4, 0]]), wf.InputError, "of its size"),
        (lambda d: d["other_blocks"][0].update(corners=[]), wf.InputError, "of its size"),
        (lambda d: d["other_blocks"][0].update(root=[1, 0]), wf.CheckError, "root"),
        (lambda d: d["other_blocks"][0].update(stages=[]), wf.CheckError, "contribution"),
        (lambda d: d["parents"].__setitem__(9, 7), wf.CheckError, r"PE \(9, 0\)"),
        (lambda d: d["parents"].__setitem__(7, 3), wf.CheckError, r"PE \(7, 0\)"),
    ],
)
def test_a_saved_plan_whose_blocks_are_broken_is_refused(edit, error, words, tmp_path):
    document = wf.plan("reduce", 11, 64, block=4).to_dict()
    edit(document)
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(error, match=words):
        wf.load_plan(tmp_path / "p.json")
