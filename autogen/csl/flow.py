"""Which operations each task starts, so that a PE never has to look up what comes next.

A PE's operations lie on two threads, and each waits for at most two others: the one before it on
its own thread, and one on the other. The end of an operation wakes a task, which runs that
operation's *handler*. Where an operation waits for two, the one that ends last must start it:

- If all that follows waits for both, the chip *joins* them. The task of one is blocked, and the end
  of the other unblocks it, so a single handler runs.
- Otherwise each handler leaves a *mark* to say that its operation has ended, and tests the other's.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

MAIN, SENDING = 0, 1  # the two threads, and the task of each


@dataclass(frozen=True)
class Start:
    """Some operations to start, if the one that they also wait for has ended."""

    ops: tuple[int, ...]
    also_awaited: int | None = None


@dataclass(frozen=True)
class Handler:
    """What to do once the operations `ended` have. Each start implies those before it."""

    ended: tuple[int, ...]
    starts: tuple[Start, ...]


@dataclass(frozen=True)
class Flow:
    """Operations are numbered as they were given, and one more stands for the callback.

    awaited:  for each operation, those that it waits for directly
    task:     for each operation, the task that its end activates or unblocks
    joins:    for each operation that unblocks a task, the operation that activates that task
    marks:    for each operation whose end is tested, its number among those of its thread, from 1
    handlers: in an order in which they can run. The first has nothing to wait for: it is the call
    """

    awaited: list[tuple[int, ...]]
    task: list[int]
    joins: dict[int, int]
    marks: dict[int, int]
    handlers: list[Handler]

    @classmethod
    def of(cls, threads: Sequence[int], afters: Sequence[int]) -> Self:
        """An operation starts only once `after` operations of the other thread have ended."""
        count = len(threads)
        threads, afters = [*threads, MAIN], [*afters, threads.count(SENDING)]
        ops = [[op for op, own in enumerate(threads) if own == each] for each in (MAIN, SENDING)]
        place = {op: at for own in ops for at, op in enumerate(own)}

        def awaited_by(op: int) -> tuple[int, ...]:
            before = ops[threads[op]][place[op] - 1 : place[op]]
            if afters[op] == (afters[before[0]] if before else 0):
                return tuple(before)
            other = ops[1 - threads[op]][afters[op] - 1]
            return (other,) if afters[other] >= place[op] else (*before, other)

        awaited = [awaited_by(op) for op in range(count + 1)]
        followers: dict[int, list[int]] = defaultdict(list)
        for op in (*ops[SENDING], *ops[MAIN]):  # a send goes first, since a neighbour waits for it
            for earlier in awaited[op] or (-1,):
                followers[earlier].append(op)

        joins = {}
        for pair in dict.fromkeys(each for each in awaited if len(each) == 2):
            main, send = sorted(pair, key=threads.__getitem__)
            # The task must be blocked before the other operation can end, so before it starts.
            for first, second in ((main, send), (send, main)):
                if followers[main] == followers[send] and afters[second] == place[first]:
                    joins[second] = first
                    break

        def overlaps_main(send: int) -> bool:
            return afters[ops[MAIN][afters[send]]] <= place[send]

        task = [SENDING * (threads[op] == SENDING and overlaps_main(op)) for op in range(count)]
        for second, first in joins.items():
            task[second] = task[first]

        def handler(*ended: int) -> Handler:
            starts: dict[int | None, list[int]] = defaultdict(list)
            for op in followers[ended[0] if ended else -1]:
                starts[next((each for each in awaited[op] if each not in ended), None)].append(op)
            in_order = sorted(starts, key=lambda other: -1 if other is None else other)
            return Handler(ended, tuple(Start(tuple(starts[each]), each) for each in in_order))

        partner = {first: second for second, first in joins.items()}
        handlers = [handler()] + [
            handler(op, partner[op]) if op in partner else handler(op)
            for op in _in_order(ops, afters)
            if op not in joins and op < count
        ]
        tested = {start.also_awaited for each in handlers for start in each.starts}
        marked = ([op for op in own if op in tested] for own in ops)
        marks = {op: number for own in marked for number, op in enumerate(own, 1)}
        return cls(awaited, task, joins, marks, handlers)


def _in_order(ops: list[list[int]], afters: Sequence[int]) -> list[int]:
    """Both threads as one list, which stays on each for as long as that need not wait."""
    order, taken, thread = list[int](), [0, 0], SENDING
    while len(order) < len(afters):
        own = ops[thread]
        while taken[thread] < len(own) and afters[own[taken[thread]]] <= taken[1 - thread]:
            order.append(own[taken[thread]])
            taken[thread] += 1
        thread = 1 - thread
    return order
