"""CSL as Python. A file is parsed as Zig, once CSL's keywords are rewritten, and translated."""

import re
from functools import cache

import tree_sitter
import tree_sitter_zig

INTEGERS = {f"i{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32)}
INTEGERS |= {f"u{bits}": range(2**bits) for bits in (16, 32)}
_REWRITES = (
    (r"//.*", ""),
    (r"\bparam (\w+)([^;=]*);", r'const \1\2 = @param("\1");'),
    (r"\bparam (\w+)([^;=]*)= ([^;]*);", r'const \1\2 = @param("\1", \3);'),
    (r"\b(var \w+: \w+);", r"\1 = .{};"),
    (r", \{\},", ", .{},"),
    (r"\btask (?=\w+\()", "fn "),
    (r"\blayout \{", "comptime {"),
    (r"\.async\b", ".is_async"),
    (r"\|([\w, ]+)\|\{(.*?)\} -> (\w+)\[(.*?)\]", r'@access("\1", .{\2}, \3, "\4")'),
)
_OPERATORS = {"/": "//", "and": " and ", "or": " or "}


class CslError(Exception):
    """The text breaks a rule of the language or of the hardware."""


def require(condition, message):
    if not condition:
        raise CslError(message)


def parse(text):
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_zig.language()))
    root = parser.parse(text.encode()).root_node
    require(not root.has_error, "a syntax error")
    return root


def builtins_in(text):
    return set(re.findall(r"@\w+", re.sub(r"//.*", "", text)))


def _expression(node):
    text, parts, named = node.text.decode(), node.children, node.named_children
    match node.type:
        case "identifier" | "builtin_type":
            return f"v_{text}"
        case "integer" | "float" | "string":
            return text
        case "boolean":
            return text.title()
        case "parenthesized_expression":
            return _expression(named[0])
        case "binary_expression":
            left, sign, right = parts
            sign = _OPERATORS.get(sign.type, sign.type)
            return f"({_expression(left)}{sign}{_expression(right)})"
        case "unary_expression" | "error_union_type":  # the grammar takes `!x` for a type
            return f"({ {'&': '', '!': 'not ', '-': '-'}[parts[0].type] }{_expression(parts[1])})"
        case "if_expression":
            condition, then, otherwise = map(_expression, named)
            return f"({then} if {condition} else {otherwise})"
        case "field_expression":
            return f"{_expression(parts[0])}.{_expression(parts[2])}"
        case "index_expression":
            return f"{_expression(named[0])}[{_expression(named[1])}]"
        case "call_expression":
            return f"{_expression(named[0])}({_expressions(named[1:])})"
        case "builtin_function":
            return f"pe.at_{parts[0].text.decode()[1:]}({_expressions(parts[1].named_children)})"
        case "array_type":
            return f"({_expressions(named)})"
        case "struct_declaration":
            return f"struct({[f'v_{each.children[0].text.decode()}' for each in named]})"
        case "struct_initializer" if named[0].type == "array_type":
            return f"Array(*{_expression(named[0])}, [{_expressions(named[1].named_children)}])"
        case "struct_initializer":
            return f"{_expression(named[0])}({_expressions(named[1].named_children)})"
        case "anonymous_struct_initializer":
            return f"anonymous({_expressions(named[0].named_children)})"
        case "assignment_expression":  # a field of a struct
            return f"{_expression(parts[0].children[1])}={_expression(parts[2])}"
        case "pointer_type" | "function_signature":
            return repr(text)
    raise CslError(f"the reader does not know a {node.type}: {text}")


def _expressions(nodes):
    return ", ".join(map(_expression, nodes))


def _indented(lines):
    return [f" {line}" for line in lines or ["pass"]]


def _statement(node, variables):
    """Lines of Python. `variables` are those of the module, which functions may assign."""
    parts, named, child = node.children, node.named_children, node.child_by_field_name

    def body(*nodes):
        return [line for each in nodes if each for line in _statement(each, variables)]

    match node.type:
        case "block" | "block_expression" | "labeled_statement" | "expression_statement":
            return body(*named)
        case "source_file":  # a name may be used above its declaration
            order = {"function_declaration": -1, "comptime_declaration": 1}
            return body(*sorted(named, key=lambda each: order.get(each.type, 0)))
        case "else_clause" | "comptime_declaration":
            return body(*named)
        case "function_declaration":
            listed = next(each for each in named if each.type == "parameters").named_children
            names = _expressions(each.children[0] for each in listed)
            shared = [f"global {name}" for name in variables]
            head = f"def {_expression(child('name'))}({names}):"
            return [head, *_indented(shared + body(child("body")))]
        case "variable_declaration" if parts[0].type in ("const", "var"):
            value = _expression(parts[-2])
            if child("type") and (kind := child("type").text.decode()) in INTEGERS:
                value = f"pe.at_as({kind!r}, {value})"
            return [f"{_expression(named[0])} = {value}"]
        case "variable_declaration" | "assignment_expression":
            return [f"{_expression(parts[0])} {parts[1].type} {_expression(parts[2])}"]
        case "if_statement":
            otherwise = named[-1] if named[-1].type == "else_clause" else None
            then = [f"if {_expression(child('condition'))}:", *_indented(body(child("body")))]
            return [*then, "else:", *_indented(body(otherwise))]
        case "while_statement":
            head = f"while {_expression(child('condition'))}:"
            return [head, *_indented(body(child("body"), *named[1:-1]))]
        case "for_statement":
            head = f"for {_expressions(named[1].named_children)} in {_expression(named[0])}:"
            return [head, *_indented(body(child("body")))]
        case "return_expression":
            return [f"return {_expressions(named)}"]
    return [_expression(node)]


@cache
def translated(text):
    root = parse(text)
    declared = [node for node in root.named_children if node.children[0].type == "var"]
    variables = [_expression(node.named_children[0]) for node in declared]
    return compile("\n".join(_statement(root, variables)), "<csl>", "exec")
