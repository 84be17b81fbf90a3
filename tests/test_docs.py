"""The README and the docs, followed word for word."""

import doctest
import inspect
import json
import re
import shlex
import tomllib
from pathlib import Path

import bench_new_algorithm as example
import pytest
import write_commands
from conftest import ROOT

import waferfold
from waferfold.autogen.algorithms.table import ALGORITHMS

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
PUBLIC = sorted(set(waferfold.__all__) - {"__version__"})
FENCE = r"```(\w+)\n(.*?)```"


def page_id(page):
    return page.relative_to(ROOT).as_posix()


every_page = pytest.mark.parametrize("page", PAGES, ids=page_id)


def commands(page):
    """Each command in its order, with the output that is shown for it, or None."""
    text = re.sub(r"\\\n\s*", "", page.read_text())
    pattern = r"^    waferfold ([^\n]*)|^```console\n\$ waferfold ([^\n]*)\n(.*?)```"
    for match in re.finditer(pattern, text, re.M | re.S):
        if "[--" not in match[0].partition("\n")[0]:  # a synopsis
            yield shlex.split(match[1] or match[2], comments=True), match[3]


@pytest.mark.parametrize(
    "page",
    [
        page if page.stem in ("README", "tutorial") else pytest.param(page, marks=pytest.mark.slow)
        for page in PAGES
    ],
    ids=page_id,
)
def test_commands_run_and_print_what_is_shown(page, cli):
    for other in PAGES:
        for name, _, content in re.findall(rf"`([\w.]+)`:\n\n{FENCE}", other.read_text(), re.S):
            Path(name).write_text(content)
    for words, shown in commands(page):
        if words == ["figures", "--out", "figures"]:
            continue  # test_figures.py runs it, among the slow tests
        run = cli("", *words)
        assert run.status == 0, run.err
        assert run.err in page.read_text(), words  # a page quotes any warning that it causes
        if shown is not None:
            assert doctest.OutputChecker().check_output(shown, run.out, doctest.ELLIPSIS), run.out


@pytest.mark.filterwarnings("ignore:real routers cannot run doubling")  # as its page says
@every_page
def test_python_examples_and_machine_files(page, tmp_path):
    for language, content in re.findall(FENCE, page.read_text(), re.S):
        if language == "toml":
            (tmp_path / "shown.toml").write_text(content)
            load = waferfold.kernel if "[calls." in content else waferfold.load_machine
            assert load(tmp_path / "shown.toml").name == "shown"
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
    assert [page for page in PAGES[1:] if f"({page_id(page)})" not in README.read_text()] == []
    assert sum(shown is not None for page in PAGES for _, shown in commands(page)) >= 8


def test_the_site_s_menu_lists_every_page():
    """Zensical builds a page that the menu lacks without a word."""
    menu = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    listed = re.findall(r"[\w/-]+\.md", json.dumps(menu))
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in PAGES[1:])


@pytest.mark.slow
def test_the_readme_s_table_is_what_plan_gives():
    rows = re.findall(r"^\| (\w+) ((?:\| [\d,]+ )+)\|$", README.read_text(), re.M)
    assert len(rows) == 4
    for collective, cells in rows:
        length, *shown = map(int, cells.replace(",", "").split("|")[1:])
        plan = waferfold.plan(collective, "750x994", length)
        rivals = {rival.algorithm: rival.cycles for rival in plan.alternatives}
        assert shown == [plan.floor_cycles, plan.cycles, rivals["autogen"], rivals["vendor"]]


def test_the_page_of_commands_is_current():
    assert write_commands.PAGE.read_text() == write_commands.page(), "run `make refresh`"


def test_the_manual_has_every_public_name_and_every_algorithm():
    listed = re.findall(r"^::: waferfold\.(\w+)", (DOCS / "reference/api.md").read_text(), re.M)
    assert sorted(listed) == PUBLIC
    families = re.findall(r"^\| \[.*", (DOCS / "algorithms/choosing.md").read_text(), re.M)
    assert set(re.findall(r"`([\w-]+)`", "".join(families))) == set(ALGORITHMS)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_has_an_example_and_every_parameter(name):
    # The errors share their base's example.
    public = getattr(waferfold, "WaferfoldError" if name.endswith("Error") else name)
    docstring = inspect.getdoc(public)
    assert ">>> " in docstring
    if inspect.isfunction(public):
        described, heading, _ = docstring.partition("\nReturns\n---")
        assert heading
        entries = re.findall(r"^([*\w, ]+?)(?: : .*)?\n    ", described, re.M)
        assert set(inspect.signature(public).parameters) <= set(re.findall(r"\w+", str(entries)))


def test_a_new_algorithm_is_one_file_and_one_entry(tmp_path):
    """docs/adding-an-algorithm.md, followed on a copy of the source."""
    assert len(example.shown("py")[0].splitlines()) < 60
    example.add_algorithm(tmp_path)
    command = f"{example.shown('sh')[0]} --out p.json --format json"
    plan = json.loads(example.run(command, tmp_path))
    assert (plan["algorithm"], plan["simulation"]["correct"]) == ("rows-columns", True)
    assert plan["cycles"] == plan["simulation"]["cycles"]
    assert f"the {plan['cycles']} cycles" in example.PAGE.read_text()
    example.run("waferfold emit --plan p.json --out kernel/", tmp_path)
    assert "by rows-columns" in (tmp_path / "kernel" / "allreduce_pe.csl").read_text()


@pytest.mark.slow
def test_the_new_algorithm_plans_checks_and_emits_for_a_wafer(tmp_path):
    example.add_algorithm(tmp_path)
    plan, check, emit = (example.run(line, tmp_path) for line in example.wafer_commands())
    assert "algorithm  rows-columns" in plan
    assert "passed" in check
    assert f"{4 * 750 * 994:,} steps" in check
    assert "750x994" in emit
    assert (tmp_path / "kernel" / "allreduce_pe.csl").exists()
