"""The sympy symbols of the two cost models, for writing a `CostModel` or a `Pattern`.

Attributes
----------
P, W, H
    The number of PEs in a row, and the width and height of a rectangle.
B, S, d
    The words in a vector, the PEs in a group, and the hops of one message.
l, T_R, g, o
    The machine's cycles for a hop, for a ramp between a PE and its router, for the gap between two
    steps of a PE, and to launch a collective.
K
    `2*T_R + 1`, the cost of passing through a PE.
D, L, E, C, N
    The five terms: depth, distance, energy, contention and links.

Examples
--------
>>> import waferfold as wf
>>> wf.CostModel(step=wf.symbols.B + 2 * wf.symbols.g).step
B + 2*g
"""

from sympy import symbols

P, W, H, B, S, d = symbols("P W H B S d", positive=True)
l, T_R, g, o = symbols("l T_R g o", nonnegative=True)
D, L, E, C, N = symbols("D L E C N", positive=True)

K = 2 * T_R + 1
