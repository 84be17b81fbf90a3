"""`figures`: draw every figure, and write each with its data."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

from waferfold.paper_figures.claims import Claim, claims
from waferfold.paper_figures.drawn import Drawn, Rows
from waferfold.support.errors import choose_some
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder, write_folder
from waferfold.support.pictures import encoded, plain_style
from waferfold.support.report import Block, Facts, Report, Reportable, Table, quantity
from waferfold.support.tables import table_text

# Each is a module of this package, with a function `draw`.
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
_DPI = 150


@dataclass(frozen=True, repr=False, eq=False)
class Figures(Reportable):
    """Some figures, with their data.

    Attributes
    ----------
    drawn
        By its name, each figure's matplotlib `figure` and the `rows` of its data.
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
        rows = [(name, quantity(len(one.rows), "row")) for name, one in self.drawn.items()]
        blocks: list[Block] = [Table(("figure", "data"), rows, "lr") if rows else ""]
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
        return found | {"claims": _claim_rows(self.claims)}


def figures(
    names: str | Iterable[str] | None = None,
    *,
    out: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Figures:
    """Compute figures, and write each as PDF and PNG with its data as CSV.

    Parameters
    ----------
    names
        The figures to draw; by default, all. "claims" is the table of the paper's claims.
    out
        A folder, in which each figure replaces its own three files. Other files are kept.
    progress
        Called with the number of figures done, and their total.

    Returns
    -------
    Figures
        The figures and their data.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.figures("lean-chain", out="figures").files
    ('lean-chain.pdf', 'lean-chain.png', 'lean-chain.csv')
    """
    wanted = choose_some("figure", names, (*FIGURES, CLAIMS))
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
        with plain_style():
            drawn[name] = import_module(f"{__package__}.{name.replace('-', '_')}").draw()
        if out is not None:
            for suffix in (".pdf", ".png"):
                files[name + suffix] = encoded(drawn[name].figure, suffix, _DPI)
            files[f"{name}.csv"] = _csv(drawn[name].rows)
    if out is None:
        return Figures(drawn, found, ())
    write_folder(out, files)
    return Figures(drawn, found, tuple(files))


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
