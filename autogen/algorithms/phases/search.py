"""The search over phases: which axis goes first, which rings it takes, and which trees follow.

Each task on a line is first timed by itself, and a candidate's *estimate* is the sum of its tasks.
The best candidates of each family are then built, and timed exactly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.phases.laps import best_lap, best_scatter
from waferfold.autogen.algorithms.phases.layout import section_of
from waferfold.autogen.algorithms.phases.line_trees import BestTrees, plain_trees
from waferfold.autogen.algorithms.phases.shape import LineStyle, LineTree, PhaseShape
from waferfold.autogen.algorithms.phases.stage import InPhases, check_fifo, check_sides
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.sharing import sides
from waferfold.autogen.spec.collectives import COLLECTIVES, Collective, share
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.wafer import room_for_plan
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError

# Larger sections would need more distinct trees, and so more PE programs, than they are worth.
_SECTION_SIZES = (2, 4, 8, 16, 32, 64)
_SECTION_COUNTS = (2, 3, 4)  # these cut a short line evenly, whatever its length
# Each chunk that a sender of a cross flood holds takes one of its queues. On a large grid it is
# slow to share queues out again, so there a sender holds at most two.
_MOST_CHUNKS_A_SENDER = 4
# Each role in a ring meets each role in a tree, and every such pair is a program to compile. So on
# a large grid plainer trees are taken, if they cost no more than this share of the time. A cross
# flood doubles the programs, so with one they may cost twice as much, and no ring is folded.
_MANY_PES, _PLAIN_TREES_MAY_COST = 100_000, 0.03
# A candidate is timed exactly if its estimate is within this ratio of the best one's, plus a few
# steps. Phases overlap a little, which is all that an estimate leaves out.
_MARGIN, _MARGIN_STEPS = 1.01, 3
_SHARING_OUT = COLLECTIVES["reduce-scatter"]  # a lap of this kind is only its ring


@dataclass(frozen=True)
class _Candidate:
    """A shape that is not yet built. Candidates of one `family` take similar colours and queues."""

    estimate: float
    family: tuple[object, ...]
    shape: Callable[[], PhaseShape]


def streaming_recipe(request: Request, costs: Costs) -> Recipe:
    """Return the recipe of `streaming`, which works on whole columns and rows, with no tree."""
    return streaming_variants(request, costs)[0]()


def streaming_variants(request: Request, costs: Costs) -> list[Callable[[], Recipe]]:
    """Return a function to build the fastest, and the one with the fewest colours and queues."""
    check_sides(request.scope, request.kind)
    found = (_Search(request, costs, False, chains).rings_only() for chains in (True, False))
    return [partial(_recipe, request, costs, each.shape) for each in found]


def phases_recipe(request: Request, costs: Costs) -> Recipe:
    recipes, refusals, bar = list[Recipe](), list[NotApplicableError](), math.inf
    a_step = float(costs.step(1) + costs.latency(1, 1))
    for candidate in _shortlist(request, costs):
        try:
            if candidate.estimate <= bar:
                recipes.append(_recipe(request, costs, candidate.shape))
                bar = min(bar, _MARGIN * candidate.estimate + _MARGIN_STEPS * a_step)
        except NotApplicableError as refusal:
            refusals.append(refusal)
    if not recipes:
        raise refusals[0]
    return min(recipes, key=lambda recipe: recipe.cycles(costs, request.words))


def phases_variants(request: Request, costs: Costs) -> list[Callable[[], Recipe]]:
    """Return a function to build each family's best, for when the fastest exceeds the budget."""
    return [partial(_recipe, request, costs, each.shape) for each in _shortlist(request, costs)]


def _shortlist(request: Request, costs: Costs) -> list[_Candidate]:
    """Return the best candidate of each family, by rising estimate."""
    check_sides(request.scope, request.kind)
    best: dict[object, _Candidate] = {}
    # Chains can beat a ring only where its ports take turns.
    chains = sorted({False, request.kind.reduces and not costs.machine.full_duplex})
    for turned, may_chain in product(_turns(request), chains):
        candidates = _Search(request, costs, turned, may_chain).candidates()
        for candidate in sorted(candidates, key=lambda each: each.estimate):
            best.setdefault((turned, *candidate.family), candidate)
    return sorted(best.values(), key=lambda each: each.estimate)


def _turns(request: Request) -> tuple[bool, ...]:
    """Return the values of `turned` that are worth trying.

    Pieces lie row by row, so a collective on pieces must have the columns outermost.
    """
    grid, (x, y) = request.scope, request.root if request.kind.rooted and request.root else (0, 0)
    if request.kind.in_pieces or grid.height == 1 or (grid.width, x) == (grid.height, y):
        return (False,)
    return (True,) if grid.width == 1 else (False, True)


def _recipe(request: Request, costs: Costs, shape: Callable[[], PhaseShape]) -> Recipe:
    grid, root = request.scope, request.root or (0, 0)
    last_alone = request.vector.ends_in_half_word and request.kind.after == "root"
    stage = InPhases(grid, root, request.collective, replace(shape(), last_alone=last_alone))
    if not stage.phases(request.words):
        return Recipe(grid, root, ())
    stage.check(request, costs)
    check_fifo(stage, request, room_for_plan(costs.machine, request.vector.bytes))
    return Recipe(grid, root, (stage,))


@dataclass(frozen=True)
class _Search:
    """The search among the candidates that have one given axis outermost.

    Chains take more colours and queues than a ring. Unless it `may_chain`, it takes them only where
    a ring's FIFO does not fit.
    """

    request: Request
    costs: Costs
    turned: bool
    may_chain: bool

    def candidates(self) -> Iterator[_Candidate]:
        outer, inner = sides(self.request.scope, self.turned)
        yield self.rings_only()
        if self.request.kind.reduces:
            most = min(outer // 2, inner, self.request.words)
            sizes = *_SECTION_SIZES, *(outer // count for count in _SECTION_COUNTS)
            most = min(most, _SECTION_SIZES[-1])
            for chunks in sorted({1, outer, *(size for size in sizes if 1 < size <= most)}):
                yield from self._with_trees(chunks)

    def rings_only(self) -> _Candidate:
        (outer, inner), words = sides(self.request.scope, self.turned), self.request.words
        kind = self.request.kind
        outer_cycles, outer_style = self._lap(kind, outer, words, self._root[0])
        inner_cycles, inner_style = self._lap(kind, inner, -(-words // outer), self._root[1])
        shape = PhaseShape(turned=self.turned, chunks=outer, outer=outer_style, inner=inner_style)
        return _Candidate(
            outer_cycles + inner_cycles,
            ("rings", outer_style.chains, inner_style.chains),
            lambda: shape,
        )

    def _with_trees(self, chunks: int) -> Iterator[_Candidate]:
        (outer, inner), kind = sides(self.request.scope, self.turned), self.request.kind
        sections, words = outer // chunks, -(-self.request.words // chunks)
        section = section_of(self._root[0], outer, chunks)
        first = int(share(outer, sections)[:section].sum())
        place = min(self._root[0] - first, chunks - 1)
        lap, style = self._lap(kind, chunks, self.request.words, place, sections > 1)
        # After the trees, a chunk's words are spread over the rows, and then within each row.
        rows = min(outer, self.request.words)
        row_words = -(-self.request.words // outer)
        count = chunks if sections > 1 else 1
        along = self._trees(inner, count, 1, words, self._root[1], min(inner, row_words), row_words)
        across = self._trees(sections, 1, chunks, words, section, -(-rows // chunks), words)
        if along is None or across is None:
            return
        inner_style = LineStyle()
        if kind.after == "pieces":
            inner_style = best_scatter(
                self.request, self.costs, inner, row_words, along[1].roots[count // 2]
            )[1]
            hub = int(share(outer, sections)[: across[1].roots[0]].sum())
            style = replace(
                best_scatter(self.request, self.costs, outer, self.request.words, hub)[1],
                chains=style.chains,
            )

        estimate = lap + along[0] + across[0]

        def shape() -> PhaseShape:
            return PhaseShape(
                turned=self.turned,
                chunks=chunks,
                outer=style,
                inner=inner_style,
                trees=self._unfolded(along[1], _PLAIN_TREES_MAY_COST * estimate),
                across=across[1].trees()[0] if sections > 1 else None,
            )

        family = "trees", chunks > 1, sections > 1, style.chains
        yield _Candidate(estimate, family, shape)
        if chunks > 1:
            yield from self._with_ending(chunks, along[1], across[1])

    def _with_ending(
        self, chunks: int, along: BestTrees, across: BestTrees
    ) -> Iterator[_Candidate]:
        """Yield the candidate whose trees lead to a diagonal or a cross flood, if there is one."""
        request, costs, after = self.request, self.costs.moving, self.request.kind.after
        (outer, inner), size = sides(request.scope, self.turned), request.words // chunks
        has_sections = across.pes > 1
        in_turns, senders = self._senders(chunks) if after == "all" else (0, 0)
        if senders:
            turns = -(-chunks // senders)
            if has_sections and across.pes + turns > 3:
                along = self._trees_beside(along, inner // 2 + senders * (turns > 1))
            far = max(abs(root - inner // 2) for root in along.roots) + senders
            first = across.roots[0] * (outer // across.pes)
            trips = [far, max(first + chunks, outer - first), inner // 2]
            ending = costs.step(size) + in_turns + costs.step(request.words)
        elif after == "root" and has_sections:
            trips = [max(abs(self._root[1] - root) for root in along.roots)]
            ending = costs.span(request.words - size)
        else:
            return
        may_fold = not senders or request.scope.size <= _MANY_PES
        ring, style = self._lap(_SHARING_OUT, chunks, request.words, 0, has_sections, may_fold)
        estimate = ring + along.cycles + float(ending + costs.latency(size, trips).sum())
        if has_sections:  # its leaves send their sums as they form, which hides one trip
            hidden = min(float(costs.latency(size, chunks)), float(costs.step(size)))
            estimate += across.cycles + float(costs.gap(size)) - hidden

        def shape() -> PhaseShape:
            return PhaseShape(
                turned=self.turned,
                chunks=chunks,
                outer=style,
                trees=self._unfolded(along, _PLAIN_TREES_MAY_COST * estimate * (1 + bool(senders))),
                across=across.trees()[0] if has_sections else None,
                diagonal=not senders,
                senders=senders,
                skips_own=bool(senders) and not costs.machine.full_duplex,
            )

        yield _Candidate(estimate, ("ending", min(across.pes, 3), style.chains), shape)

    def _senders(self, chunks: int) -> tuple[float, int]:
        """Return the cycles of a cross flood's turns, and its best count of senders on each side.

        A sender takes a step for each of its chunks. Without full duplex it also waits for the
        slice before its own. The count is 0 if a cross flood cannot serve.
        """
        costs, inner = self.costs.moving, sides(self.request.scope, self.turned)[1]
        size, found = self.request.words // chunks, [(math.inf, 0)]
        most = _MOST_CHUNKS_A_SENDER if self.request.scope.size <= _MANY_PES else 2
        for turns in range(1, most + 1) if size else ():
            if 2 <= (senders := -(-chunks // turns)) <= min(inner // 2, _SECTION_SIZES[-1]):
                waits = costs.gap(size) + costs.latency(size, 2 * np.arange(1, senders))
                cycles = turns * costs.step(size) + waits.sum() * (not costs.machine.full_duplex)
                found.append((float(cycles), senders))
        return min(found)

    def _trees_beside(self, trees: BestTrees, first: int) -> BestTrees:
        """Return trees with their roots from `first` on, where those take in no other's flood.

        A root has few queues to spare.
        """
        first = min(first, trees.pes - len(trees.roots))
        roots = range(first, first + len(trees.roots))
        found = _best_trees(self.costs, trees.pes, roots, trees.words, 1, self.request.cap)
        return found if found.cycles < math.inf else trees

    def _unfolded(self, best: BestTrees, allowance: float) -> tuple[LineTree, ...]:
        """Return the trees or, on a large grid, plainer ones at most `allowance` slower."""
        if self.request.scope.size > _MANY_PES and self.request.cap is None and best.pes > 1:
            cycles, trees = plain_trees(self.costs, best.pes, best.roots, best.words)
            if cycles - best.cycles <= allowance:
                return trees
        return best.trees()

    def _trees(
        self, pes: int, count: int, spacing: int, words: int, root: int, owners: int, spread: int
    ) -> tuple[float, BestTrees] | None:
        """Find the best `count` trees with neighbouring roots, or None if the cap allows none.

        Return their cycles, with those of moving the sums on afterwards, and the trees.

        A reduce must end near `root`. A reduce-scatter ends with `spread` words on the first few
        PEs, the `owners`.
        """
        after, costs = self.request.kind.after, self.costs
        middles = {"root": {root}, "all": {0, (pes - 1) // 2}}.get(after)
        found = []
        for middle in sorted(middles or {0, (owners - 1) // 2, (pes - 1) // 2}):
            first = min(max(middle - count // 2, 0), pes - count)
            roots = range(first, first + count)
            trees = _best_trees(costs, pes, roots, words, spacing, self.request.cap)
            cycles = trees.cycles + float(self.costs.gap(words)) if pes > 1 else 0.0
            farthest = {"root": root, "all": pes - 1, "pieces": owners - 1}[after]
            nearest = root if after == "root" else 0
            if reach := spacing * max(roots[-1] - nearest, farthest - first):
                moved = spread if after == "pieces" else words
                cycles += float(costs.moving.step(moved) + costs.latency(moved, reach))
            found.append((cycles, trees))
        best = min(found, key=lambda each: each[0])
        return best if best[0] < math.inf else None

    def _lap(
        self,
        kind: Collective,
        pes: int,
        words: int,
        root: int,
        in_sections: bool = False,
        may_fold: bool = True,
    ) -> tuple[float, LineStyle]:
        return best_lap(
            self.request, self.costs, self.may_chain, kind, pes, words, root, in_sections, may_fold
        )

    @property
    def _root(self) -> tuple[int, int]:
        """The root's place along an outer line, and along an inner one."""
        x, y = self.request.root or (0, 0)
        return (x, y) if self.turned else (y, x)


_best_trees = lru_cache(maxsize=64)(BestTrees.of)
