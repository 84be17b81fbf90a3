"""A model's shape from whatever the user has: a name, a file or a folder."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from waferfold.perfmodel.cluster.models.named import NAMED_MODELS
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.documents import read_json
from waferfold.support.errors import InputError, choose, located, quoted
from waferfold.support.files import PathLike, read_text
from waferfold.support.yaml_documents import read_yaml

ModelLike = ModelShape | PathLike

_SUFFIXES = (".json", ".yaml", ".yml")


def load_model(model: ModelLike) -> ModelShape:
    """Load the shape of a transformer, by its name or from its file.

    Parameters
    ----------
    model
        A built-in name such as `"gpt3-13b"` or `"llama3-8b"`, a Hugging Face `config.json` or its
        folder, a Cerebras Model Zoo YAML, or a `ModelShape`.

    Returns
    -------
    ModelShape
        The model's sizes, and any defaults for training that its file gives.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.load_model("gpt3-1.3b").parameters
    1315723264
    """
    if isinstance(model, ModelShape):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a model is a name, a path or a ModelShape, not {quoted(model)}.")
    if isinstance(model, str):
        if model in NAMED_MODELS:
            return NAMED_MODELS[model]
        looks_like_path = Path(model).name != model or model.lower().endswith(_SUFFIXES)
        if not looks_like_path and not os.path.lexists(model):
            return _named(model)
    return _from_file(model)


def _named(name: str) -> ModelShape:
    try:
        return NAMED_MODELS[choose("model", name, NAMED_MODELS)]
    except InputError as error:
        raise InputError(f"{error} A config.json or a Model Zoo YAML works too.") from None


def _from_file(given: PathLike) -> ModelShape:
    # Imported here, so that a model by name does not wait for pydantic's models.
    from waferfold.perfmodel.cluster.models.hugging_face import from_hugging_face
    from waferfold.perfmodel.cluster.models.model_zoo import from_model_zoo

    # Unlike Path's methods, these two raise nothing for a name that no file could have.
    is_folder = os.path.isdir(os.path.expanduser(given))  # noqa: PTH111, PTH112
    path = Path(given, "config.json") if is_folder else Path(given)
    suffix = path.suffix.lower()
    is_json = suffix == ".json" if suffix in _SUFFIXES else read_text(path).lstrip()[:1] == "{"
    document = _with_lowercase_keys(read_json(path) if is_json else read_yaml(path))
    zoo = "model_type" not in document and (
        not is_json or "trainer" in document or "model" in document
    )
    with located(path):
        shape = from_model_zoo(document) if zoo else from_hugging_face(document)
    if path.stem != "config":
        return replace(shape, name=path.stem)
    return replace(shape, name=_name_of_folder(path.parent.name, shape))


def _name_of_folder(folder: str, shape: ModelShape) -> str:
    """Name a model after its folder if that looks like a model's name, or else by its shape.

    A model's name holds a size or a family. "hf" has neither, and the digits of a cache's hash or
    of a checkpoint's number are not a size.
    """
    has_name = re.search(r"\d", folder) or (shape.family and shape.family in folder.lower())
    if has_name and not re.fullmatch(r"[0-9a-f]{32,}|checkpoint-\d+", folder):
        return folder
    rounded = float(f"{shape.parameters:.3g}")
    size = f"{rounded / 1e9:g}b" if rounded >= 1e9 else f"{rounded / 1e6:g}m"
    return f"{shape.family or 'model'}-{size}"


def _with_lowercase_keys(value: Any) -> Any:
    """Return a value with all its keys in lower case.

    If two keys clash, the one that was in lower case wins, as in the model's library.
    """
    if isinstance(value, dict):
        by_case = sorted(value.items(), key=lambda item: str(item[0]).islower())
        return {
            k.lower() if isinstance(k, str) else k: _with_lowercase_keys(inner)
            for k, inner in by_case
        }
    return [_with_lowercase_keys(inner) for inner in value] if isinstance(value, list) else value
