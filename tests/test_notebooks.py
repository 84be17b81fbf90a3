"""The notebooks run, their links open, and what they store is what they give today."""

import json
import re

import pytest
from conftest import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

MOVE_THE_SLIDERS = """
drawn, display = [], lambda picture: drawn.append(picture.get_suptitle())
width, height, length = controls.widget.children[:3]
width.value, height.value, length.value = 8, 1, 512
assert drawn[-1].startswith("reduce of 512 f32 on 8x1 PEs"), drawn
"""


def texts(notebook):
    """What each cell shows, less a picture's bytes and the time that this computer took."""
    shown = [
        output.get("text") or output["data"]["text/plain"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    ]
    return [re.sub(r"in [0-9.]+ s on this computer", "", text) for text in shown]


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(NOTEBOOKS)))
def test_a_notebook_gives_its_stored_outputs(number):
    import nbformat
    import refresh

    stored, fresh = (nbformat.read(refresh.NOTEBOOKS[number], as_version=4) for _ in range(2))
    if number == 0:
        fresh.cells.append(nbformat.v4.new_code_cell(MOVE_THE_SLIDERS))
    fresh = refresh.without_widgets(refresh.executed(fresh))
    assert texts(fresh) == texts(stored), "run `make refresh`, and read the answers again"
    assert any("<Picture" in text for text in texts(stored))


def prose(path):
    cells = json.loads(path.read_text())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def served_folder():
    """What `make notebooks` serves. Given no root, JupyterLab takes the folder of its notebook."""
    command = re.search(r"jupyter lab (.*)", (ROOT / "Makefile").read_text())[1]
    root = re.search(r"--ServerApp\.root_dir=(\S+)", command)
    return (ROOT / root[1] if root else (ROOT / command.split()[-1]).parent).resolve()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_s_links_open_in_jupyterlab(path):
    links = re.findall(r"\]\((?!https:)([^)]+)\)", prose(path))
    assert links
    for link in links:
        name, _, anchor = link.partition("#")
        target = (path.parent / name).resolve()
        assert target.is_file() and target.is_relative_to(served_folder()), link
        if anchor:  # JupyterLab's anchors keep the heading's capitals
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.replace(" ", "-") for heading in headings], link


def test_the_cluster_s_answer_gives_the_ranges_that_its_tables_show():
    path = ROOT / "notebooks" / "4-sizing-a-cluster.ipynb"
    outputs = str([cell.get("outputs") for cell in json.loads(path.read_text())["cells"]])
    stated = re.findall(r"(\S+) to (\S+) tokens a second means (\S+) to (\S+) days", prose(path))
    assert len(stated) == 2
    for low, high, *days in stated:
        assert f"{low} to {high}" in outputs
        rates = (int(rate.replace(",", "")) for rate in (high, low))
        assert days == [f"{260e9 / rate / 86_400:.1f}" for rate in rates]
