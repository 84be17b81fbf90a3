"""Runs CSL's statements and expressions, checks their types, and charges for what is not known.

A method `_x` runs a node of the kind `x`.
"""

import operator
from collections import ChainMap
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from csl import prices
from csl.syntax import CslError, Node, parse, require
from csl.values import (
    FLOATS,
    INTEGERS,
    VOID,
    Array,
    Pointer,
    Value,
    array_of,
    bits_in,
    coerced,
    from_bits,
    shape_of,
    to_bits,
    widens,
)

_TYPES = (
    *(*INTEGERS, "f16", "bf16", "f32", "bool", "void", "anytype", "color", "direction"),
    *("input_queue", "output_queue", "local_task_id", "data_task_id", "control_task_id"),
    *("mem1d_dsd", "mem4d_dsd", "fabin_dsd", "fabout_dsd", "dsr_dest", "dsr_src0", "dsr_src1"),
)
_PREDEFINED = {name: Value(name, "type") for name in _TYPES}
_PREDEFINED |= {n: Value(n, "direction") for n in ("WEST", "EAST", "SOUTH", "NORTH", "RAMP")}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_"}
_ARITHMETIC |= {"<<": "lshift", ">>": "rshift"}
_PRICES = {"*": prices.PRODUCT, "/": prices.QUOTIENT, "%": prices.QUOTIENT}


@dataclass(eq=False)
class Variable:
    value: Value
    is_mutable: bool = False
    is_global: bool = False


@dataclass(frozen=True)
class Function:
    node: Node
    module: "Module"

    @property
    def name(self):
        return self.node.parts[0].words[0]


class _Return(Exception):
    pass


class Module:
    """One import of a file. A global is worked out when it is first named, as it may be early."""

    def __init__(self, language, text, params):
        self.language, self.params, self.variables = language, params, {}
        self.nodes = parse(text).parts
        named = [node for node in self.nodes if node.kind != "comptime_declaration"]
        self.declared = {node.parts[0].words[0]: node for node in named}
        require(len(self.declared) == len(named), "a name is declared twice")
        unknown = {name for name in params if not self._is_param(self.declared.get(name))}
        require(not unknown, f"a module is given params that it does not declare: {unknown}")

    def __getitem__(self, name):
        if name not in self.variables:
            require(name in self.declared, f"{name} is not declared")
            self.variables[name] = self.language.declare(self.declared[name], self)
        return self.variables[name]

    def compile(self):
        for name, node in self.declared.items():
            if name in self.params or not self._is_param(node):  # an unused param may be unset
                self[name]
        for node in self.nodes:
            if node.kind == "comptime_declaration":
                with self.language.at_compile_time(self):
                    self.language.run(node.parts[0])
        return self

    @staticmethod
    def _is_param(node):
        value = node and node.parts[-1]
        return bool(value and value.parts) and value.parts[0].words == ("@param",)


@dataclass
class Language:
    """The code of one PE, or of the layout. `builtins` has a method `at_x` for each `@x`.

    The code of the module `unpriced` takes no time.
    """

    builtins: Any
    meter: prices.Meter
    module: Module | None = None
    scope: ChainMap | None = None
    is_comptime: bool = False
    inlined_at: tuple = ()
    unpriced: Module | None = None

    def run(self, node):
        require(node.kind in _METHODS, f"the interpreter does not know a {node.kind}")
        return _METHODS[node.kind](self, node)

    @contextmanager
    def _inside(self, module, scope, is_comptime, inlined_at=()):
        outside = self.module, self.scope, self.is_comptime, self.inlined_at
        self.module, self.scope, self.is_comptime = module, scope, is_comptime
        self.inlined_at = inlined_at
        try:
            yield
        finally:
            self.module, self.scope, self.is_comptime, self.inlined_at = outside

    def at_compile_time(self, module):
        return self._inside(module, ChainMap(), True)

    def _charge(self, node, price, times=1):
        if not self.is_comptime and self.module is not self.unpriced:
            self.meter.place = node, self.inlined_at
            self.meter.charge(price, times)

    # Declarations and statements

    def declare(self, node, module):
        if node.kind == "function_declaration":
            return Variable(
                Value(Function(node, module), "task" if "export" in node.words else "fn")
            )
        with self.at_compile_time(module):
            return Variable(self._initial_value(node), "var" in node.words, True)

    def _initial_value(self, node):
        if "undefined" in node.words:
            kind = self.run(node.parts[1]).data
            if kind[0] == "[" and kind[1] != "*":
                length, dtype = shape_of(kind)
                return Value(Array(dtype, [0] * length), kind)
            return Value(None, kind)
        value = self.run(node.parts[-1])
        return coerced(value, self.run(node.parts[1]).data) if ":" in node.words else value

    def _bind(self, name, variable):
        is_taken = name in self.scope or name in _PREDEFINED
        require(not is_taken, f"{name} hides another name")
        self.scope[name] = variable

    def _variable_declaration(self, node):
        if not {"const", "var"} & set(node.words):
            return self._assignment_expression(node)
        variable = Variable(self._initial_value(node), "var" in node.words)
        require(not (variable.is_mutable and "comptime_" in variable.value.type), "a var's type")
        self._bind(node.parts[0].words[0], variable)
        return VOID

    def _assignment_expression(self, node):
        (target, source), sign = node.parts, node.words[0]
        value = self.run(source)
        if sign != "=":
            value = self._operate(node, sign[:-1], self.run(target), value)
        if target.kind == "index_expression":
            array, index, _ = self._element(target)
            array.store(index, coerced(value, array.dtype).data)
            self._charge(node, prices.WORD, bits_in(array.dtype) // 16)
            return VOID
        if target.kind == "dereference_expression":
            variable = self._pointed_to(target)
        else:
            variable = self._variable(target.words[0])
        require(variable.is_mutable, f"{target.words[0]} is a constant")
        require(
            not (variable.is_global and self.is_comptime), "a global var is set at compile time"
        )
        variable.value = value = coerced(value, variable.value.type)
        if value.type.endswith("_dsd"):  # its three words are copied, unless it was just made
            self._charge(node, prices.WORD, 0 if self.meter.fresh_edits & value.data.edits else 6)
        elif variable.is_global:
            self._charge(node, prices.WORD, bits_in(value.type) // 16)
        return VOID

    def _block(self, node):
        self.scope = (outer := self.scope).new_child()
        for statement in node.parts:
            self.run(statement)
        self.scope = outer
        return VOID

    def _test(self, node):
        condition = coerced(self.run(node), "bool")
        if not condition.known:
            self._charge(node, prices.JUMP)
        return condition

    def _if_statement(self, node):
        condition = self._test(node.parts[0])
        taken = node.parts[1:2] if condition.data else node.parts[2:]
        value = self.run(taken[0]) if taken else VOID
        return value if condition.known else replace(value, known=False)

    _if_expression = _if_statement

    def _switch_expression(self, node):
        chosen = self.run(node.parts[0])
        self._charge(node, prices.JUMP, 0 if chosen.known else 2)
        require("else" in node.parts[-1].words, "a switch on a number needs an else")
        for case in node.parts[1:-1]:
            if any(self.run(each).data == chosen.data for each in case.parts[:-1]):
                return self.run(case.parts[-1])
        return self.run(node.parts[-1].parts[-1])

    def _while_statement(self, node):
        condition, *after_each, body = node.parts
        while self._test(condition).data:
            for each in (body, *after_each):
                self.run(each)
        return VOID

    def _for_statement(self, node):
        numbers, (name,), body = self.run(node.parts[0]), node.parts[1].parts, node.parts[2]
        kind = numbers.data.dtype if isinstance(numbers.data, Array) else numbers.type
        for number in numbers.data:
            self.scope = (outer := self.scope).new_child()
            self._bind(name.words[0], Variable(Value(number, kind, self.is_comptime)))
            self._charge(node, prices.JUMP, 2)
            self.run(body)
            self.scope = outer
        return VOID

    def _return_expression(self, node):
        raise _Return(self.run(node.parts[0]) if node.parts else VOID)

    # Calls

    def _call_expression(self, node):
        callee, *arguments = map(self.run, node.parts)
        require(callee.type in ("fn", "*fn"), f"a {callee.type} cannot be called")
        return self.call(callee, *arguments, at=node)

    def call(self, callee, *arguments, at=None):
        """Run a function or a task. One in Python stands for a library's, or for the kernel's."""
        function = callee.data
        require(function is not None, "a function pointer is called before it is set")
        is_inline = isinstance(function, Function) and "inline" in function.node.words
        require(not is_inline or callee.type == "fn", "an inline function has no address")
        if at and not is_inline:
            self._charge(at, prices.JUMP)
        if not isinstance(function, Function):
            return function(*arguments) or VOID
        _, listed, returns, body = function.node.parts
        require(len(listed.parts) == len(arguments), f"{function.name} has other arguments")
        inlined_at = (at, self.inlined_at) if is_inline else ()
        keeps_known = is_inline or self.is_comptime
        with self._inside(function.module, ChainMap(), self.is_comptime, inlined_at):
            for parameter, argument in zip(listed.parts, arguments, strict=True):
                value = coerced(argument, self.run(parameter.parts[1]).data)
                is_comptime = "comptime" in parameter.words
                require(value.known or not is_comptime, "a comptime argument is not known")
                known = value.known and (keeps_known or is_comptime)
                self._bind(parameter.parts[0].words[0], Variable(replace(value, known=known)))
            kind = self.run(returns).data
            try:
                result = self.run(body)
            except _Return as returned:
                (result,) = returned.args
            if not is_inline:
                self._charge(function.node, prices.JUMP)
        result = coerced(result, kind)
        return result if keeps_known else replace(result, known=False)

    def _builtin_function(self, node):
        name, arguments = node.parts[0].words[0][1:], node.parts[1].parts
        if name in ("param", "access"):
            return getattr(self, f"_{name}")(*arguments)
        require(hasattr(self.builtins, f"at_{name}"), f"the interpreter does not know @{name}")
        if name == "export_symbol":  # it names a variable, and does not read it
            values = [self._variable(arguments[0].words[0]).value, *map(self.run, arguments[1:])]
        else:
            values = list(map(self.run, arguments))
        self.meter.place = node, self.inlined_at
        return getattr(self.builtins, f"at_{name}")(*values) or VOID

    def _param(self, name, default=None):
        name = self.run(name).data
        require(name in self.module.params or default, f"the param {name} is not set")
        return self.module.params.get(name) or self.run(default)

    def _access(self, names, extents, base, index):
        """A tensor access, as the place of each element. The last variable runs fastest."""
        names = [name.strip() for name in self.run(names).data.split(",")]

        def place(*counts):
            counters = (Variable(Value(count, "comptime_int")) for count in counts)
            scope = self.scope.new_child(dict(zip(names, counters, strict=True)))
            with self._inside(self.module, scope, True):
                return self.run(index).data

        sizes = self.run(extents)
        require(sizes.known, "a tensor access must be known at compile time")
        return Value((self.run(base).data, [each.data for each in sizes.data], place), "access")

    # Expressions

    def _variable(self, name):
        if name in self.scope:
            return self.scope[name]
        return Variable(_PREDEFINED[name]) if name in _PREDEFINED else self.module[name]

    def _identifier(self, node):
        return self._read(node, self._variable(node.words[0]))

    def _read(self, node, variable):
        value = variable.value
        if not variable.is_mutable or (self.is_comptime and not variable.is_global):
            return value
        if isinstance(value.data, Array):  # only its elements are read
            return replace(value, known=False)
        require(not self.is_comptime, "a global var is read at compile time")
        require(value.data is not None, "a var is read before it is set")
        if variable.is_global:
            is_descriptor = value.type.endswith("_dsd")
            self._charge(node, prices.WORD, 0 if is_descriptor else bits_in(value.type) // 16)
            self.meter.hold(prices.DESCRIPTOR_BYTES if is_descriptor else 4, variable)
        return replace(value, known=False)

    def _field_expression(self, node):
        whole, name = self.run(node.parts[0]), node.parts[1].words[0]
        if isinstance(whole.data, Module):
            return self._read(node, whole.data[name])
        require(name in whole.data, f"there is no field {name}")
        return whole.data[name]

    def _element(self, node):
        """The array, the index in it, and whether the compiler knows both."""
        whole, index = map(self.run, node.parts)
        require(index.type in (*INTEGERS, "comptime_int"), f"an index is a {index.type}")
        is_pointer = isinstance(whole.data, Pointer)
        require(not is_pointer or whole.type[:3] == "[*]", f"a {whole.type} is indexed")
        self._charge(node, prices.WORD, int(not index.known))
        pointer = whole.data if is_pointer else Pointer(whole.data)
        return pointer.array, pointer.offset + index.data, whole.known and index.known

    def _index_expression(self, node):
        array, index, known = self._element(node)
        if not known:
            require(not self.is_comptime, "a var is read at compile time")
            self._charge(node.parts[0], prices.WORD, bits_in(array.dtype) // 16)
            self.meter.hold(len(array) * bits_in(array.dtype) // 8, id(array))
        return Value(array.number(index), array.dtype, known)

    def _unary_expression(self, node):
        (sign,), (operand,) = node.words, node.parts
        if sign == "&" and operand.kind == "index_expression":
            array, index, known = self._element(operand)
            self._charge(node, prices.WORD, int(not known and index != 0))
            return Value(Pointer(array, array.checked(index)), f"*{array.dtype}", known)
        if sign == "&" and operand.kind == "identifier":
            variable = self._variable(operand.words[0])
            if variable.is_mutable and not isinstance(variable.value.data, Array):
                return Value(variable, f"*{variable.value.type}", variable.is_global)
        value = self.run(operand)
        if sign == "&":
            is_array = isinstance(value.data, Array)
            return Value(Pointer(value.data) if is_array else value.data, f"*{value.type}")
        if sign == "-":
            return self._operate(node, "-", Value(0, "comptime_int"), value)
        return replace(value, data=not coerced(value, "bool").data)

    def _pointed_to(self, node):
        """Only a pointer that the compiler knows is followed, which costs nothing."""
        pointer = self.run(node.parts[0])
        require(pointer.known and isinstance(pointer.data, Variable), "a pointer is not known")
        return pointer.data

    def _dereference_expression(self, node):
        return self._read(node, self._pointed_to(node))

    def _binary_expression(self, node):
        (left, right), (sign,) = node.parts, node.words
        if sign not in ("and", "or"):
            return self._operate(node, sign, self.run(left), self.run(right))
        first = self._test(left)
        if first.data == (sign == "or"):
            return first
        second = coerced(self.run(right), "bool")
        return replace(second, known=first.known and second.known)

    def _operate(self, node, sign, left, right):
        kind = right.type if widens(left.type, right.type) else left.type
        is_shift = sign in ("<<", ">>")
        agree = right.type == kind or widens(right.type, kind) or is_shift
        require(agree, f"{sign} is used on {left.type} and {right.type}")
        a, b = (
            (left.data, right.data) if is_shift else (coerced(v, kind).data for v in (left, right))
        )
        known = left.known and right.known
        if not known:
            self._charge(node, _PRICES.get(sign, prices.WORD), bits_in(kind) // 16)
        if sign in _COMPARISONS:
            return Value(getattr(operator, _COMPARISONS[sign])(a, b), "bool", known)
        if sign in _ARITHMETIC:
            result = getattr(operator, _ARITHMETIC[sign])(a, b)
        elif kind in (*INTEGERS, "comptime_int"):
            require(a >= 0 and b > 0, f"{a} {sign} {b} may round either way")
            result = a // b if sign == "/" else a % b
        else:
            result = a / b
        if kind in FLOATS:
            result = from_bits(to_bits(result, kind), kind).item()
        if kind in INTEGERS and result not in INTEGERS[kind]:
            require(kind[0] == "u" and not known, f"{a} {sign} {b} overflows {kind}")
            result %= len(INTEGERS[kind])
        return Value(result, kind, known)

    def _comptime_expression(self, node):
        with self._inside(self.module, self.scope, True):
            value = self.run(node.parts[0])
        require(value.known, "a comptime expression is not known")
        return value

    # Literals and types

    def _integer(self, node):
        return Value(int(node.words[0], 0), "comptime_int")

    def _float(self, node):
        return Value(float(node.words[0]), "comptime_float")

    def _boolean(self, node):
        return Value(node.words[0] == "true", "bool")

    def _string(self, node):
        return Value(node.words[0][1:-1], "comptime_string")

    def _anonymous_struct_initializer(self, node):
        items = node.parts[-1].parts
        if items and items[0].kind != "assignment_expression":
            values = tuple(map(self.run, items))
            return Value(values, "tuple", all(each.known for each in values))
        fields = {item.parts[0].parts[0].words[0]: self.run(item.parts[1]) for item in items}
        require(len(fields) == len(items), "a field is given twice")
        return Value(fields, "struct", all(each.known for each in fields.values()))

    def _struct_initializer(self, node):
        kind, items = self.run(node.parts[0]).data, self._anonymous_struct_initializer(node)
        if isinstance(kind, dict):
            return coerced(items, kind)
        length, dtype = shape_of(kind)
        require(length == len(items.data), f"an array of {length} has {len(items.data)} items")
        return items if dtype == "direction" else array_of(dtype, items.data)

    def _builtin_type(self, node):
        if node.words[0] not in _TYPES:
            raise CslError(f"the interpreter does not know the type {node.words[0]}")
        return Value(node.words[0], "type")

    def _array_type(self, node):
        length, dtype = map(self.run, node.parts)
        require(length.known, "an array's length is not known")
        return Value(f"[{length.data}]{dtype.data}", "type")

    def _pointer_type(self, node):
        return Value(("[*]" if "[" in node.words else "*") + self.run(node.parts[0]).data, "type")

    def _function_signature(self, node):
        return Value("fn", "type")

    def _struct_declaration(self, node):
        return Value({f.parts[0].words[0]: self.run(f.parts[1]).data for f in node.parts}, "type")


_METHODS = {name[1:]: method for name, method in vars(Language).items() if name.startswith("_")}
