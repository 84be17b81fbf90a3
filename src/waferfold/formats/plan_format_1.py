"""Plans of format 1, which name an algorithm and hold its tree or its split, but list no stages."""

from dataclasses import replace

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.on_a_tree import NO_BROADCAST, tree_recipe
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.ring import Ring
from waferfold.autogen.algorithms.split.search import recipe_of_split, split_stage
from waferfold.autogen.spec.request import Request
from waferfold.support.errors import NotApplicableError


def format_1_recipe(name: str, request: Request, bare: Recipe) -> Recipe | None:
    """The stages that the name stood for then, whatever it stands for now.

    None for a file, written by hand, that only names its algorithm. That one is planned afresh.
    """
    kind, grid, root = request.kind, bare.grid, bare.root
    if kind.moves:
        if bare.tree is not None:
            raise NotApplicableError(f"{request.collective} has no tree")
        return None
    if bare.tree is not None:
        if request.collective == "broadcast":
            raise NotApplicableError(NO_BROADCAST)
        return tree_recipe(request, bare.tree)
    if name == "flood" and request.collective == "broadcast":
        return replace(bare, stages=(Flood(grid, root),))
    if name == "ring" and not kind.rooted:
        return replace(bare, stages=(Ring(grid, kind.reduces, kind.after == "all"),))
    if name == "split" and bare.split and kind.reduces and not kind.in_pieces:
        return recipe_of_split(request, split_stage(grid, root, bare.split))
    return None
