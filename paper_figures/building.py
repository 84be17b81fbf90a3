"""`figures`: draw every figure, and write each with its data."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from html import escape
from importlib import import_module
from types import ModuleType
from typing import Any

from waferfold.paper_figures.claims import Claim, claims
from waferfold.paper_figures.drawn import Drawn, Rows
from waferfold.paper_figures.sheet import Sheet, print_style, read_width
from waferfold.support.errors import choose_some
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder, write_folder
from waferfold.support.pictures import encoded
from waferfold.support.report import Block, Facts, Report, Reportable, Table, quantity
from waferfold.support.tables import table_text

# Each is a module of this package, with a `HEADING`, `data()` and `draw(rows, sheet)`.
FIGURES = (
    "ratio-to-bound",
    "routes",
    "best-allreduce",
    "time-by-length",
    "time-by-pes",
    "models-and-measurements",
    "cs3-timings",
    "vendor-library",
    "lean-chain",
    "optimal-and-autogen",
    "free-root",
    "split-gain",
    "ratio-to-floor",
    "cluster-scaling",
    "machines-allreduce",
    "machines-training",
)
CLAIMS = "claims"
_CLAIMS_HEADER = "claim", "the paper's", "ours (modelled)", "agrees"
_DPI = 300


@dataclass(frozen=True, repr=False, eq=False)
class Figures(Reportable):
    """Some figures, with their data. Jupyter shows their pictures.

    Attributes
    ----------
    drawn
        By its name, each figure's matplotlib `figure`, the `rows` of its data and its `caption`.
    claims
        The paper's claims beside ours, if "claims" was asked for.
    files
        The names of the files that were written.

    Examples
    --------
    >>> import waferfold as wf
    >>> list(wf.figures("lean-chain").drawn)
    ['lean-chain']
    """

    drawn: dict[str, Drawn]
    claims: tuple[Claim, ...]
    files: tuple[str, ...]

    def report(self) -> Report:
        rows = [
            (name, _size(one), quantity(len(one.rows), "row"), one.caption)
            for name, one in self.drawn.items()
        ]
        header = "figure", "inches", "data", "caption"
        blocks: list[Block] = [Table(header, rows, "lrrl") if rows else ""]
        if self.claims:
            table = Table(_CLAIMS_HEADER, [_cells(claim) for claim in self.claims], "lrrl")
            notes = [(claim.claim.split()[0], claim.note) for claim in self.claims]
            blocks += [table, Facts(notes)]
        title = (
            f"{quantity(len(self.drawn), 'figure')}; {quantity(len(self.files), 'file')} written"
        )
        return Report(title, blocks)

    def to_dict(self) -> dict[str, Any]:
        found = {"figures": list(self.drawn), "files": list(self.files)}
        captions = {name: one.caption for name, one in self.drawn.items()}
        return found | {"captions": captions, "claims": _claim_rows(self.claims)}

    def _repr_html_(self) -> str:
        images = (_image(name, one) for name, one in self.drawn.items())
        return "".join([self.report().html(), *images])


def figures(
    names: str | Iterable[str] | None = None,
    *,
    out: PathLike | None = None,
    width: str | float = "page",
    title: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Figures:
    """Compute figures, and write each as PDF and PNG with its data as CSV.

    Parameters
    ----------
    names
        The figures to draw; by default, all. "claims" is the table of the paper's claims.
    out
        A folder, in which each figure replaces its own three files. Other files are kept.
    width
        The printed width: `"page"` (7 inches), `"column"` (3.33), a length such as `"88mm"`, or a
        number of inches. The panels are laid out for it, and the text stays 7 or 8 points.
    title
        Whether to draw each figure's heading. Its text is in `caption` either way.
    progress
        Called with the number of figures done, and their total.

    Returns
    -------
    Figures
        The figures and their data.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.figures("lean-chain", out="figures", width="column", title=False).files
    ('lean-chain.pdf', 'lean-chain.png', 'lean-chain.csv')
    """
    wanted = choose_some("figure", names, (*FIGURES, CLAIMS))
    inches = read_width(width)
    if out is not None:
        check_folder(out)
    drawn, found, files = {}, tuple[Claim, ...](), dict[str, str | bytes]()
    for done, name in enumerate(wanted):
        if progress is not None:
            progress(done, len(wanted))
        if name == CLAIMS:
            found = claims()
            files |= {"claims.csv": _csv(_claim_rows(found)), "claims.md": _markdown(found)}
            continue
        drawn[name] = draw(name, _module(name).data(), inches, title)
        if out is not None:
            for suffix in (".pdf", ".png"):
                files[name + suffix] = encoded(drawn[name].figure, suffix, _DPI)
            files[f"{name}.csv"] = _csv(drawn[name].rows)
    if out is None:
        return Figures(drawn, found, ())
    write_folder(out, files)
    return Figures(drawn, found, tuple(files))


def draw(name: str, rows: Rows, inches: float, title: bool) -> Drawn:
    """Draw a figure from its data."""
    module = _module(name)
    with print_style():
        figure = module.draw(rows, Sheet(inches, module.HEADING if title else ()))
        figure.draw_without_rendering()  # ticks take their style when they are first drawn
    return Drawn(figure, rows, " ".join(module.HEADING))


def _module(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name.replace('-', '_')}")


def _size(one: Drawn) -> str:
    return "{:.2f} x {:.2f}".format(*one.figure.get_size_inches())


def _image(name: str, one: Drawn) -> str:
    png, shown = one._repr_png_()
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<p><img src="{source}" width="{shown["width"]}" alt="{escape(name)}"></p>'


def _csv(rows: Rows) -> str:
    return table_text(list(rows[0]), rows)


def _claim_rows(found: Iterable[Claim]) -> list[dict[str, Any]]:
    return [asdict(claim) | {"agrees": claim.agrees, "basis": "modelled"} for claim in found]


def _cells(claim: Claim) -> tuple[str, ...]:
    return claim.claim, f"{claim.paper}x", f"{claim.ours:.2f}x", "yes" if claim.agrees else "no"


def _markdown(found: Iterable[Claim]) -> str:
    rows = [(*_CLAIMS_HEADER, "note"), ("---",) * 5, *((*_cells(c), c.note) for c in found)]
    title = '# The claims of "Near-Optimal Wafer-Scale Reduce" (Luczynski et al., HPDC 2024)\n\n'
    return title + "".join(f"| {' | '.join(row)} |\n" for row in rows)
