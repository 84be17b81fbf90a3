"""The notebooks run, and what they store is what they give today."""

import re

import pytest

pytestmark = pytest.mark.slow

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


@pytest.mark.parametrize("number", range(5))
def test_a_notebook_gives_its_stored_outputs(number):
    import nbformat
    import refresh

    stored, fresh = (nbformat.read(refresh.NOTEBOOKS[number], as_version=4) for _ in range(2))
    if number == 0:
        fresh.cells.append(nbformat.v4.new_code_cell(MOVE_THE_SLIDERS))
    fresh = refresh.without_widgets(refresh.executed(fresh))
    assert texts(fresh) == texts(stored), "run `make refresh`, and read the answers again"
    assert any("<Picture" in text for text in texts(stored))
