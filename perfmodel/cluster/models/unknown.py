"""The refusal of a Hugging Face family that is not known, with the options that come closest."""

import difflib
import re

from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import families
from waferfold.support.documents import Document
from waferfold.support.errors import InputError

# Each option, and the field of `Config` that has its value.
_OPTIONS = {
    "--layers": "layers",
    "--hidden": "hidden",
    "--heads": "heads",
    "--kv-heads": "kv_heads",
    "--head-dim": "head_dim",
    "--ffn": "ffn",
    "--vocab": "vocab_size",
    "--experts": "experts",
    "--experts-used": "experts_used",
}
_NEEDED = ("--layers", "--hidden", "--heads", "--ffn", "--vocab")
# Signs of blocks that no option describes.
_BEYOND_OPTIONS = re.compile(
    r"linear_|mamba|ssm|state_size|conv|lora_rank|^index_|shared|per_layer|dense|layer_types"
    r"|window|encoder_|cross_att"
)


def unknown_family(cause: str, model_type: str, document: Document) -> InputError:
    """Return the error that gives the cause, and what the user can do about it."""
    # Another number in a name means another family, not a slip of the keys.
    alike = [name for name in families() if _digits(name) == _digits(model_type)]
    close = difflib.get_close_matches(model_type.lower(), alike, n=1, cutoff=0.85)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    beyond = [str(key) for key, value in document.items() if value and _is_beyond(key)]
    left_out = f" They would leave out what it says in {', '.join(beyond[:6])}." if beyond else ""
    return InputError(
        f"{cause}.{hint} If it is a plain transformer, give these options in place of the file: "
        f"{_options(document)}, and --gated if a feed-forward block has three matrices.{left_out}"
    )


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)


def _is_beyond(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and bool(_BEYOND_OPTIONS.search(key))


def _options(document: Document) -> str:
    sizes = {option: _size(document, field) for option, field in _OPTIONS.items()}
    needed: tuple[str, ...] = _NEEDED
    if sizes["--experts"]:
        sizes["--ffn"] = _size(document, "moe_intermediate_size") or sizes["--ffn"]
        needed += ("--experts-used",)
    else:
        del sizes["--experts-used"]
    words = [f"{key} {size or 'N'}" for key, size in sizes.items() if size or key in needed]
    return " ".join(words + ["--untied"] * (document.get("tie_word_embeddings") is False))


def _size(document: Document, field: str) -> int:
    values = (document.get(key) for key in Config.keys_of(field))
    return next((value for value in values if type(value) is int and value > 0), 0)
