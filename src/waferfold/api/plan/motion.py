"""The options and the limits of the collectives that only move words."""

import math
from dataclasses import replace
from typing import Any

from waferfold.autogen.spec.groups import corners_by_shape
from waferfold.autogen.spec.moves import Motion
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import (
    MAX_PES,
    GridLike,
    PointLike,
    as_grid,
    signed_parts,
    x_and_y,
)
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError, quoted, whole_number

MAX_RADIUS = 32
# An all-to-all has a message for each pair of PEs, so the work grows with the square of a line.
MAX_ALL_TO_ALL_SIDE = 2048


def read_motion(
    collective: str,
    axis: str,
    along_y: bool,
    offset: PointLike | None,
    wrap: bool,
    folded: bool,
    radius: int | str | None,
) -> Motion:
    """Read a shift or a halo. An offset of one number is eastward, or southward if `along_y`."""
    for name, value in (("wrap", wrap), ("folded", folded)):
        if value not in (True, False):
            raise InputError(f"{name} must be True or False, not {quoted(value)}.")
    for name, is_given, owner in (
        ("--offset", offset is not None, "shift"),
        ("--wrap", wrap, "shift"),
        ("--folded", folded, "shift"),
        ("--radius", radius is not None, "halo"),
    ):
        if is_given and collective != owner:
            raise InputError(f"{name} is only for a {owner}. Leave it out for {collective}.")
    if radius is not None:
        if (reach := whole_number("the radius", radius)) > MAX_RADIUS:
            raise InputError(f"a radius of {reach:,} is past the limit of {MAX_RADIUS}.")
        return Motion(radius=reach)
    if collective != "shift":
        return Motion()
    if offset is None:
        raise InputError("a shift needs an offset, such as --offset 1 or --offset 0,-1.")
    if folded and not wrap:
        raise InputError("a folded line is a ring, and needs a shift that wraps. Add --wrap.")
    east, south = x_and_y(offset_numbers(offset), along_y)
    if {"x": south, "y": east, "both": 0}[axis]:
        raise InputError(
            f"an offset of {east},{south} leaves its line. Along axis {axis}, give one number."
        )
    return Motion((east, south), bool(wrap), bool(folded))


def with_tile(motion: Motion, collective: str, tile: GridLike | None, corners: bool) -> Motion:
    """Add a halo's tile, if it has one."""
    if corners not in (True, False):
        raise InputError(f"corners must be True or False, not {quoted(corners)}.")
    if tile is None:
        if corners:
            raise InputError(
                "--corners is only for a halo with a --tile. Add that, or leave it out."
            )
        return motion
    if collective != "halo":
        raise InputError(f"--tile is only for a halo. Leave it out for {collective}.")
    cells = as_grid(tile, "tile")
    if motion.radius > min(cells.width, cells.height):
        raise InputError(
            f"a radius of {motion.radius} reaches past the next PE's {cells} tile. Choose a larger "
            "tile, or a smaller radius."
        )
    return replace(motion, tile=cells, corners=bool(corners))


def motion_keys(request: Request) -> dict[str, Any]:
    """The options that make the request's motion, as a saved plan holds them."""
    motion = request.motion
    if request.collective == "shift":
        return {"offset": list(motion.offset), "wrap": motion.wrap, "folded": motion.folded}
    if motion.listed is not None:
        return {"moves": motion.listed.as_rows(request.scope, 1 + request.vector.packed)}
    if (tile := motion.tile) is not None:
        return {
            "radius": motion.radius,
            "tile": [tile.width, tile.height],
            "corners": motion.corners,
        }
    return {"radius": motion.radius} if request.collective == "halo" else {}


def check_moves_fit(request: Request, machine: Wafer) -> None:
    """Refuse a length that cannot be cut into messages, and buffers that a PE has no room for."""
    grid, vector, messages = request.scope, request.vector, request.message_count
    if not messages:
        return
    if (tile := request.motion.tile) is not None:
        if vector.packed and (tile.width % 2 or request.motion.radius % 2):
            raise InputError(
                "16-bit elements travel two to a word, so the tile's width and the radius must "
                "both be even. Change them, or use f32."
            )
        return
    if request.motion.listed is not None and not vector.ends_in_half_word:
        if request.least_bytes > machine.memory_bytes:
            raise InputError(
                f"the input and the output of this exchange take {request.least_bytes:,} bytes, "
                f"and a PE of {machine.name} has {machine.memory_bytes:,}. Send less to one PE."
            )
        return
    if messages > 1 and max(grid.width, grid.height) > MAX_ALL_TO_ALL_SIDE:
        raise InputError(f"an all-to-all is planned for up to {MAX_ALL_TO_ALL_SIDE:,} PEs a side.")
    sizes = [shape.size for shape in corners_by_shape(request)] if messages > 1 else [1]
    unit = math.lcm(*sizes) * (1 + vector.packed)
    # Every buffer is a whole number of vectors.
    longest = machine.memory_bytes // round(request.least_bytes / vector.length) // unit * unit
    if not longest:
        cure = "a --block that divides the grid" if sizes[1:] else "a smaller grid, or one --axis"
        raise InputError(
            f"an all-to-all on {grid} PEs needs a length of at least {unit:,}, and a PE of "
            f"{machine.name} has no room for that. Choose {cure}."
        )
    if uneven := [length for length in request.lengths or [vector.length] if length % unit]:
        asked = uneven[0]
        below = min(asked - asked % unit, longest)
        near = [f"{length:,}" for length in (below, below + unit) if 0 < length <= longest]
        why = f"a message for each of the {messages:,} PEs" if messages > 1 else "whole words"
        if at_edges := " or ".join(f"{size:,}" for size in dict.fromkeys(sizes[1:])):
            why += f", or of the {at_edges} that work together at an edge"
        if vector.packed:
            why += ", and 16-bit elements travel two to a word"
        raise InputError(
            f"the length must be a multiple of {unit:,}: {request.collective} moves {why}. "
            f"Use {' or '.join(near)}, not {asked:,}."
        )
    if vector.length > longest:
        raise InputError(
            f"the buffers of this {request.collective} take {request.least_bytes:,} bytes, and a "
            f"PE of {machine.name} has {machine.memory_bytes:,} of memory. "
            f"Use a length of at most {longest:,}."
        )


def offset_numbers(value: PointLike) -> list[int]:
    """Read an offset as one number or two, whichever was given."""
    if not (numbers := signed_parts(value)):
        raise InputError(
            "the offset must be DX or DX,DY in whole numbers, such as 1 or 0,-1, "
            f"not {quoted(value)}."
        )
    if max(map(abs, numbers)) > MAX_PES:
        raise InputError(f"an offset of {quoted(value)} is past the limit of {MAX_PES:,} PEs.")
    return numbers
