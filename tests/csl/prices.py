"""What each construct costs a PE. docs/reference/csl.md gives the source of every price."""

from collections import Counter
from dataclasses import dataclass

# Cycles from an operation's last word to the activation of its task, by whether it sends.
COMPLETION = {False: 5, True: 2}
DISPATCH = 2  # and from there to the task's first instruction
INSTRUCTION_BYTES = 4
DESCRIPTOR_BYTES = 8


@dataclass(frozen=True)
class Price:
    cycles: int
    instructions: int = 1


WORD = Price(1)  # a 16-bit load, store, sum or comparison, or a change to a task's state
JUMP = Price(3)  # a branch, a call, a return, or the end of a task
PRODUCT = Price(5)
QUOTIENT = Price(30, 2)  # a call of a routine that all divisions share
EDIT = Price(14, 7)  # making or changing one descriptor
MOST_EDITS = 2  # that one operation is charged for, since 28 cycles were measured for them all
SEND = Price(3)
RECEIVE = Price(1)
BLOCKING = Price(6)
REROUTE = Price(10, 6)  # a call that loads a register of the router, masks it and stores it


class Meter:
    """Counts the cycles of the code that a PE runs, and the bytes of all that it has run.

    `place` names the construct that is running. A function that is inlined has a place for each
    call, since its code is there each time.
    """

    def __init__(self):
        self.cycles, self.place, self.fresh_edits = 0, None, set()
        self._sizes = Counter()

    @property
    def bytes(self):
        return self._sizes.total()

    def charge(self, price, times=1, what=None):
        self.cycles += price.cycles * times
        self.hold(INSTRUCTION_BYTES * price.instructions * times, (self.place, price, what))

    def hold(self, size, key):
        self._sizes[key] = max(self._sizes[key], size)

    def edit(self):
        """Charge for an edit, and return a token that its descriptor keeps."""
        self.charge(EDIT)
        self.fresh_edits.add(token := object())
        return token

    def load(self, descriptor, what):
        """Charge for putting a descriptor in a register. An edit's price covers its first load."""
        is_cheap = descriptor.known or self.fresh_edits & descriptor.data.edits
        registers = 5 if descriptor.type == "mem4d_dsd" else 1
        self.charge(WORD, registers * (1 if is_cheap else 3), what)
        if descriptor.known:
            self.hold(DESCRIPTOR_BYTES * registers, repr(descriptor.data))

    def start(self, price, descriptors):
        edits = self.fresh_edits & {edit for each in descriptors for edit in each.edits}
        self.cycles -= EDIT.cycles * max(len(edits) - MOST_EDITS, 0)
        self.fresh_edits = set()
        self.charge(price)
