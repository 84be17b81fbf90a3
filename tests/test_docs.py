"""The README and the docs, followed word for word."""

import doctest
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

import waferfold

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = r"```(\w+)\n(.*?)```"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(page):
    """Each command in its order, with the output that is shown for it, or None."""
    text = re.sub(r"\\\n\s*", "", page.read_text())
    pattern = r"^    waferfold ([^\n]*)|^```console\n\$ waferfold ([^\n]*)\n(.*?)```"
    for match in re.finditer(pattern, text, re.M | re.S):
        if "[--" not in match[0].partition("\n")[0]:  # a synopsis
            yield shlex.split(match[1] or match[2], comments=True), match[3]


@every_page
def test_commands_run_and_print_what_is_shown(page, cli):
    for other in PAGES:
        for name, _, content in re.findall(rf"`([\w.]+)`:\n\n{FENCE}", other.read_text(), re.S):
            Path(name).write_text(content)
    for words, shown in commands(page):
        if words == ["figures", "--out", "figures"]:
            continue  # test_figures.py runs it, among the slow tests
        run = cli("", *words)
        assert (run.status, run.err) == (0, ""), words
        if shown is not None:
            assert doctest.OutputChecker().check_output(shown, run.out, doctest.ELLIPSIS), run.out


@every_page
def test_python_examples_and_machine_files(page, tmp_path):
    for language, content in re.findall(FENCE, page.read_text(), re.S):
        if language == "toml":
            (tmp_path / "shown.toml").write_text(content)
            assert waferfold.load_machine(tmp_path / "shown.toml").name == "shown"
        assert language != "python" or content.startswith(">>> ")
    assert doctest.testfile(str(page), module_relative=False).failed == 0


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
    assert sum(shown is not None for page in PAGES for _, shown in commands(page)) >= 8


def test_a_new_algorithm_is_one_file_and_one_entry(tmp_path):
    """The recipe of docs/architecture.md, followed on a copy of the source."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    module, entry = (code for language, code in re.findall(FENCE, page, re.S) if language == "py")
    copy = shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("*.nb?"))
    folder = copy / "waferfold" / "autogen" / "algorithms"
    (folder / "each_piece.py").write_text(module)
    table = (folder / "table.py").read_text().replace("\n}\n", f"\n{entry}}}\n")
    (folder / "table.py").write_text(f"from .each_piece import EACH_PIECE\n{table}")

    def run(line):
        command = [sys.executable, "-m", "waferfold", *line.split(), "--format", "json"]
        return json.loads(subprocess.run(command, cwd=copy, capture_output=True).stdout)

    assert run("plan all-gather --grid 6 --length 600 --out p.json")["algorithm"] == "each-piece"
    assert run("check p.json")["correct"]
