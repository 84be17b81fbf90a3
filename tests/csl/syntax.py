"""CSL as a tree. A file is parsed as Zig, once CSL's own keywords are rewritten."""

import re
from dataclasses import dataclass
from functools import cache

import tree_sitter
import tree_sitter_zig

_REWRITES = (
    (r"//.*", ""),
    (r"\bparam (\w+)([^;=]*);", r'const \1\2 = @param("\1");'),
    (r"\bparam (\w+)([^;=]*)= ([^;]*);", r'const \1\2 = @param("\1", \3);'),
    (r"\b(var \w+\s*:[^;=]+);", r"\1 = undefined;"),
    (r", \{\},", ", .{},"),
    (r"\btask (?=\w+\s*\()", "export fn "),
    (r"\blayout\s*\{", "comptime {"),
    (r"\.async\b", ".is_async"),
    (r"!(?!=)", "~"),  # the grammar takes `!x` for a type
    (r"\|([\w, ]+)\|\s*\{(.*?)\}\s*->\s*(\w+)\[(.*?)\]", r'@access("\1", .{\2}, &\3, \4)'),
)
# These only wrap one other node.
_WRAPPERS = (
    *("parenthesized_expression", "block_expression", "labeled_statement"),
    *("expression_statement", "else_clause"),
)


class CslError(Exception):
    """The text breaks a rule of the language or of the hardware."""


def require(condition, message):
    if not condition:
        raise CslError(message)


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """`kind` is the Zig grammar's name. `words` are its keywords and signs, or a leaf's text."""

    kind: str
    parts: tuple
    words: tuple


@cache
def parse(text):
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_zig.language()))
    root = parser.parse(text.encode()).root_node
    require(not root.has_error, "a syntax error")
    return _node(root)


def _node(node):
    named = [each for each in node.named_children if each.type != "byte_alignment"]
    if node.type in _WRAPPERS:
        return _node(named[0])
    if node.type == "string" or not node.children:
        return Node(node.type, (), (node.text.decode(),))
    words = tuple(each.type for each in node.children if not each.is_named)
    return Node(node.type, tuple(map(_node, named)), words)


def builtins_in(text):
    return set(re.findall(r"@\w+", re.sub(r"//.*", "", text)))
