"""The figures' data is what the library gives, and the same on every run."""

import csv
import io
import os
import random
import re
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import pytest
from conftest import ROOT
from legibility import flaws
from matplotlib.figure import Figure
from matplotlib.image import imread

import waferfold as wf
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.exports import styles
from waferfold.paper_figures.building import FIGURES, draw
from waferfold.paper_figures.claims import Claim


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_figure_replaces_its_own_files_and_keeps_others(cli):
    Path("out").mkdir()
    for name in ("notes.txt", "machines-training.csv"):
        Path("out", name).write_text("mine")
    assert len(cli("figures Machines_Training --out out --format json").json["files"]) == 3
    assert Path("out/notes.txt").read_text() == "mine"
    assert Path("out/machines-training.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/machines-training.png").read_bytes().startswith(b"\x89PNG")
    for row in read(Path("out/machines-training.csv")):
        job = {"count": row["devices"], "batch": 1024, "software": row["software"] or None}
        step = wf.train("gpt3-1.3b", machine=row["machine"], **job)
        assert float(row["tokens_per_second_low"]) == step.tokens_per_second_range.low
        assert float(row["seconds"]) == step.step_seconds
        assert float(row["watts"]) <= 250e3


def test_bad_input_is_refused_before_the_work(cli):
    cli("figures rotes --out out").refused("Did you mean 'routes'")
    Path("file").touch()
    cli("figures --out file").refused("it is a file")
    cli("figures --out out --width wide").refused("column, page, or a length")
    for width in ("2in", "3.5mm", "13"):
        cli("figures --out out --width", width).refused("from 3.25 to 12 inches")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("width", "points"), [("column", 239.76), ("page", 504), ("127mm", 360), ("361.35pt", 360)]
)
def test_a_pdf_is_as_wide_as_was_asked_and_has_no_bitmap_font(cli, width, points):
    assert cli("figures lean-chain --out out --width", width).status == 0
    pdf = Path("out/lean-chain.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(points)
    assert b"/Type3" not in pdf


def test_a_figure_with_no_title_keeps_its_caption_and_its_numbers(cli):
    line = "figures lean-chain --format json --out"
    titled, bare = cli(line, "titled").json, cli(line, "bare", "--no-title").json
    assert "Measured on" in bare["captions"]["lean-chain"] == titled["captions"]["lean-chain"]
    assert read(Path("bare/lean-chain.csv")) == read(Path("titled/lean-chain.csv"))
    assert len(imread("bare/lean-chain.png")) < len(imread("titled/lean-chain.png"))
    assert not wf.figures("lean-chain", title=False).drawn["lean-chain"].figure.get_suptitle()


def test_jupyter_gets_each_picture():
    html = wf.figures(["lean-chain", "machines-training"], width="column")._repr_html_()
    pictures = [imread(io.BytesIO(b64decode(png))) for png in re.findall('base64,(.*?)"', html)]
    assert [picture.shape[1] for picture in pictures] == [799, 799]


@pytest.mark.parametrize("name", ["lean-chain", "machines-training"])
def test_a_figure_is_legible_in_a_column(name):
    assert flaws(wf.figures(name, width="column").drawn[name].figure, 3.33) == []


def test_each_flaw_of_a_figure_is_seen():
    figure = Figure((3, 2))
    figure.text(0.5, 0.5, "small", size=5)
    figure.text(0.5, 0.5, "long enough to leave the figure at its right")
    kinds = {flaw.partition(":")[0] for flaw in flaws(figure, 3.33)}
    assert kinds == {"small", "outside", "overlap", "size"}


def test_every_algorithm_has_a_look_of_its_own():
    looks = [styles.line(name) for name in ALGORITHMS]
    assert len({look["color"] for look in looks}) == len(looks)
    assert len({(look["marker"], look["mfc"] == "white") for look in looks}) == len(looks)


def test_a_claim_agrees_to_the_paper_s_digits():
    assert [Claim("", 1.4, ours).agrees for ours in (1.34, 1.36, 1.44)] == [False, True, True]
    assert not Claim("", 3.27, 3.3).agrees


@pytest.mark.slow
def test_all_figures_are_legible_and_the_same_twice_with_no_display(tmp_path):
    quiet = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    command = [sys.executable, "-m", "waferfold", "figures", "--out"]
    first, second = tmp_path / "first", tmp_path / "second"
    with subprocess.Popen([*command, first], env=quiet) as run:
        drawn = wf.figures(out=second).drawn
    assert run.returncode == 0
    for name, one in drawn.items():
        assert flaws(one.figure, 7) == [], name
        assert flaws(draw(name, one.rows, 3.33, title=True).figure, 3.33) == [], name
    names = {f"{name}.{suffix}" for name in FIGURES for suffix in ("pdf", "png", "csv")}
    assert {path.name for path in first.iterdir()} == names | {"claims.csv", "claims.md"}
    for path in first.iterdir():
        assert path.read_bytes() == (second / path.name).read_bytes(), path.name

    rng = random.Random(0)
    for row in rng.sample(read(first / "time-by-pes.csv"), 10):
        plan = wf.plan(row["collective"], row["grid"], row["length"], algorithm=row["algorithm"])
        assert plan.cycles == int(row["cycles"])
    for row in rng.sample(read(first / "best-allreduce.csv")[-112:], 10):
        plan = wf.plan("allreduce", row["grid"], row["length"])
        assert plan.cycles == int(row["cycles"])
        assert row["algorithm"] in [
            a.algorithm for a in plan.alternatives if a.cycles == plan.cycles
        ]
    for row in rng.sample(read(first / "ratio-to-bound.csv"), 10):
        found = wf.formula(row["pattern"], row["pes"], row["length"], machine="wse2-ideal")
        assert found.value == pytest.approx(float(row["cycles"]))
    ratios = sorted(read(first / "ratio-to-floor.csv"), key=lambda row: float(row["ratio"]))
    for name, worst in {row["collective"]: float(row["ratio"]) for row in ratios}.items():
        assert f"| {name} | {worst:.2f} |" in (ROOT / "docs/algorithms/choosing.md").read_text()
    docs = (ROOT / "docs/guides/figures.md").read_text()
    for claim in read(first / "claims.csv"):
        assert f"| {claim['claim']} | {claim['paper']} | {float(claim['ours']):.2f} |" in docs
