"""The one reader of YAML, which sizes a document up before it builds it."""

from contextlib import suppress
from typing import Any

import yaml

from waferfold.support.documents import MAX_NESTING, Document, shallow, too_deep
from waferfold.support.errors import InputError, quoted
from waferfold.support.files import PathLike, read_text

MAX_YAML_BYTES = 2**20
MAX_YAML_VALUES = 100_000


def read_yaml(path: PathLike) -> Document:
    """The mapping of a YAML file, as plain data. A key given twice with two values is an error."""

    class Loader(yaml.SafeLoader):
        def construct_document(self, node: yaml.Node) -> Any:
            _check_yaml(node, path)
            return super().construct_document(node)

    def whole_number(loader: Loader, node: yaml.ScalarNode) -> int:
        """Nobody means octal by a leading zero, and YAML 1.2 agrees."""
        return int(node.value) if node.value.isdigit() else loader.construct_yaml_int(node)

    Loader.add_constructor("tag:yaml.org,2002:int", whole_number)
    text = read_text(path, MAX_YAML_BYTES)
    _count_yaml(text, path)
    try:
        documents = [found for found in yaml.load_all(text, Loader) if found is not None]
    except RecursionError:
        raise too_deep(path) from None
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path} is not valid YAML: {error.problem}{line}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML lets Python's errors through for a bad date or a value that belies its tag.
        problem = str(error).partition("\n")[0]
        raise InputError(f"{path} is not valid YAML: {problem}.") from None
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents. Keep one.")
    return shallow(documents[0] if documents else None, path)


def _count_yaml(text: str, path: PathLike) -> None:
    """A quick pass in C where there is one, since the loader takes half a minute over a MiB."""
    values = depth = 0
    with suppress(yaml.YAMLError):  # the real loader reports a syntax error later
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise too_deep(path)
            if values > MAX_YAML_VALUES:
                raise _too_many(path)


def _check_yaml(root: Any, path: PathLike) -> None:
    """Walk the nodes before they are built, since a few aliases can stand for billions."""
    left = MAX_YAML_VALUES

    def spelled(node: Any, depth: int) -> object:
        nonlocal left
        left -= 1
        if left < 0:
            raise _too_many(path)
        if node.id == "scalar":
            return node.value
        if depth >= MAX_NESTING:
            raise too_deep(path)
        if node.id == "sequence":
            return [spelled(item, depth + 1) for item in node.value]
        found: dict[str, object] = {}
        for key, value in node.value:
            name, inner = str(spelled(key, depth + 1)), spelled(value, depth + 1)
            if found.setdefault(name, inner) != inner and name != "<<":
                line = key.start_mark.line + 1
                raise InputError(f"{path} gives {quoted(name)} twice, on line {line}. Keep one.")
        return found

    spelled(root, 0)


def _too_many(path: PathLike) -> InputError:
    return InputError(f"{path} expands to more than the limit of {MAX_YAML_VALUES:,} values.")
