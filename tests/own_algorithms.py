"""Algorithms as a user would write them."""


def chain(s):
    for pe in reversed(range(1, s.grid.size)):
        s.send(pe, pe - 1, add=True)


def ring(s, times=lambda turn, place: 1, way=1):
    """The built-in ring on a row. `times` plants faults."""
    n = s.grid.size
    order = [*range(0, n, 2), *reversed(range(1, n, 2))]
    for turn in range(2 * (n - 1)):
        for place in range(n)[::way]:
            chunk = s.piece(order[(place - turn - 1) % n])
            for _ in range(times(turn, place)):
                s.send(order[place], order[(place + 1) % n], chunk, add=turn < n - 1)


def doubling(s):
    """An allreduce in which partners swap their sums, at distances 1, 2, 4 and so on."""
    theirs = s.scratch()
    for bit in range(s.grid.size.bit_length() - 1):
        s.send_each(s.pes, [pe ^ 1 << bit for pe in s.pes], to=theirs)
        for pe in s.pes:
            s.copy(pe, theirs, to=0, add=True)


def in_turn(s):
    """An all-gather."""
    for pe in s.pes:
        s.send(pe, s.pes, s.piece(pe))


def along(tree):
    """A reduce, with each PE's children in their order."""

    def on_tree(s):
        for pe in sorted(tree.senders, key=lambda pe: (-tree.depths[pe], tree.order[pe])):
            s.send(pe, tree.parents[pe], add=True)

    return on_tree


def through_scratch_and_fifo(s):
    """A chain of even words through FIFOs, and one of odd words that rests in scratch."""
    s.chain(reversed(s.pes), s.input[::2], add=True, fifo=3)
    spare = s.scratch(len(s.input[1::2]))
    for pe in reversed(s.pes[1:]):
        s.send(pe, pe - 1, s.input[1::2], to=spare)
        s.copy(pe - 1, spare, s.input[1::2], add=True)
