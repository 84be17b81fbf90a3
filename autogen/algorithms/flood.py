"""A broadcast by flooding: one multicast along the root's row and down every column."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.analysis.pace import pace_of
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Phase, whole
from waferfold.autogen.ir.steps import RECEIVE, SEND, Steps, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Flood(Stage):
    kind = "flood"
    any_length = True
    shares_links = False

    grid: Grid
    root: Point

    def phases(self, words: int) -> list[Phase]:
        steps = partial(flood_steps, self.grid.size, self.grid.index(self.root), words)
        return [whole(Task(self.grid, words, steps, timing=partial(self._times, words)))]

    def latency(self, costs: Costs, words: int) -> float:
        """Return the cycles until the first word has reached every PE."""
        return float(costs.latency(words, np.arange(1, self.grid.reach(self.root) + 1)).max())

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        links = self.grid.size - 1
        return costs.moving.terms(words, 1, self.grid.reach(self.root), words * links, words, links)

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        """Return each link of the multicast as if it were a stream of its own."""
        others = np.delete(np.arange(self.grid.size), self.grid.index(self.root))
        y, x = np.divmod(others, self.grid.width)
        back = np.where(
            y == self.root[1],
            np.sign(x - self.root[0]),
            np.sign(y - self.root[1]) * self.grid.width,
        )
        return [Layer("broadcast", others - back, others, np.zeros_like(others))]

    def sufficient_budget(self, static: bool) -> Usage:
        return Usage(queues=1, colors=1)

    def describe(self) -> str:
        return f"one multicast from the root, over {quantity(self.grid.reach(self.root), 'hop')}"

    def _times(self, words: int, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        grid, (x, y), root = self.grid, self.root, self.grid.index(self.root)
        hops = np.add.outer(np.abs(np.arange(grid.height) - y), np.abs(np.arange(grid.width) - x))
        latency = np.append(0, costs.latency(words, np.arange(1, grid.reach(self.root) + 1)))
        ends = np.maximum(ready, ready[:, [root]] + latency[hops.ravel()]) + costs.moving.span(
            words
        )
        latest = ends.max(axis=1)
        if np.any(ready > ready[:, [root]]):
            latest = np.maximum(latest, self._stalled_end(words, costs, ready))
        return ends + costs.moving.gap(words), latest

    def _stalled_end(self, words: int, costs: Costs, ready: Floats) -> Floats:
        """A late PE stalls the multicast once its queue is full, and with it the PEs beyond.

        The stall spreads back to the root, so it may hold up other branches too. The farthest PE
        that it delays lies beyond the late PE, beyond its column's fork, or beyond the root.
        """
        grid, (root_x, root_y), pace = self.grid, self.root, pace_of(costs, words)
        y, x = np.divmod(np.arange(grid.size), grid.width)
        across, down = np.abs(x - root_x), np.abs(y - root_y)
        in_column = np.where(y < root_y, y, grid.height - 1 - y)
        in_row = np.where(x < root_x, x, grid.width - 1 - x) + max(root_y, grid.height - 1 - root_y)
        end, reach = np.zeros(len(ready)), grid.reach(self.root)
        for back, beyond in ((0, in_column), (down, in_row), (down + across, reach)):
            held = pace.ramp + pace.deepest_input + back * (pace.hop + pace.buffer)
            resumes = ready / pace.word + 1 + back + pace.hop * beyond + pace.ramp
            stalls = (words > held) & (across + down > 0)
            end = np.maximum(end, np.max(resumes + words - held, axis=1, where=stalls, initial=0))
        return end * pace.word


def flood_steps(pes: int, root: int, words: int) -> Steps:
    steps = make_steps(np.arange(pes), action=RECEIVE, words=words, sender=root, channel=0)
    steps["action"][root], steps["sender"][root] = SEND, -1
    return steps


def flood_recipe(request: Request, _: Costs) -> Recipe:
    grid, root = request.scope, request.root or (0, 0)
    return Recipe(grid, root, (Flood(grid, root),))
