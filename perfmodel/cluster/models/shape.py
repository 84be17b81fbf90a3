"""The shape of a transformer: what its cost depends on, and no more."""

import numbers
from dataclasses import dataclass

from waferfold.support.errors import InputError, quoted, whole_number

# The least and the most of each size. The most is far beyond any model, to catch a slip of the pen.
_LIMITS = {
    "layers": (1, 10**4),
    "hidden": (1, 10**7),
    "heads": (1, 10**5),
    "vocab": (1, 10**8),
    "kv_heads": (0, 10**5),
    "head_dim": (0, 10**7),
    "ffn": (0, 10**8),
    "embedding_dim": (0, 10**7),
    "experts": (0, 10**6),
    "experts_used": (0, 10**6),
    "expert_layers": (0, 10**4),
    "expert_ffn": (0, 10**8),
    "shared_ffn": (0, 10**8),
    "latent_weights": (0, 10**15),
    "window": (0, 10**9),
    "window_layers": (0, 10**4),
    "other_parameters": (0, 10**15),
    "other_in_layers": (0, 10**15),
    "batch": (1, 10**9),
    "seq": (1, 10**8),
    "systems": (1, 10**9),
}


@dataclass(frozen=True, kw_only=True)
class ModelShape:
    """A transformer's sizes, with what its file says of how it is trained.

    family:           such as "llama" or "gemma2"; empty for a shape that no file or name gave
    kv_heads, head_dim, ffn: 0 means the usual heads, hidden / heads and 4 * hidden
    embedding_dim:    the width of the embedding, where it is not `hidden`
    gated:            the feed-forward layer has three matrices, not two
    tied:             the vocabulary projection shares the embedding's weights
    vocab_projection: every token is projected on the vocabulary; not so in a masked model
    experts:          stored in each of `expert_layers` layers, of which a token uses `experts_used`
    expert_ffn:       the width of one expert; `shared_ffn` is one that every token uses
    latent_weights:   the weights of a layer's attention, if it is latent (as DeepSeek's). Then
                      `head_dim` is the mean of a key's width and a value's
    window:           the tokens that attention looks back over, in `window_layers` of the layers
    other_parameters: biases, norms, position embeddings and whatever else no layer's matrix holds
    other_in_layers:  the part of those that grows with the number of layers
    batch, seq:       defaults for training, where the model's file gives them
    sparsity:         the same, and None if the file's is not one level on all the layers' matrices
    systems:          the same: how many Cerebras systems the file asks for
    seq_doubt:        why `seq` may not be the length that the model is trained at
    caveats:          what the file asks for that a prediction leaves out
    """

    name: str = "model"
    layers: int
    hidden: int
    heads: int
    vocab: int
    kv_heads: int = 0
    head_dim: int = 0
    ffn: int = 0
    embedding_dim: int = 0
    gated: bool = False
    tied: bool = True
    vocab_projection: bool = True
    experts: int = 0
    experts_used: int = 0
    expert_layers: int = 0
    expert_ffn: int = 0
    shared_ffn: int = 0
    other_parameters: int = 0
    other_in_layers: int = 0
    batch: int | None = None
    seq: int | None = None
    sparsity: float | None = 0.0
    family: str = ""
    latent_weights: int = 0
    window: int = 0
    window_layers: int = 0
    systems: int | None = None
    seq_doubt: str = ""
    caveats: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._check_values()
        self._check_heads()
        self._check_experts()
        usual = {"kv_heads": self.heads, "head_dim": self.hidden // self.heads}
        usual |= {"ffn": 4 * self.hidden, "embedding_dim": self.hidden}
        if self.experts:
            usual |= {"expert_layers": self.layers, "expert_ffn": self.ffn or usual["ffn"]}
        if self.window:
            usual["window_layers"] = self.layers
        for key, value in usual.items():
            object.__setattr__(self, key, getattr(self, key) or value)

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_dim

    @property
    def attention_weights(self) -> int:
        """In the matrices of one layer's attention."""
        return self.latent_weights or 2 * self.hidden * (self.heads + self.kv_heads) * self.head_dim

    @property
    def stored_weights(self) -> int:
        """In the matrices of all the layers."""
        return self._weights(self.experts)

    @property
    def used_weights(self) -> int:
        """Of those, the ones that one token meets."""
        return self._weights(self.experts_used)

    @property
    def vocab_weights(self) -> int:
        return self.vocab * self.embedding_dim

    @property
    def parameters(self) -> int:
        embeddings = self.vocab_weights * (1 if self.tied else 2)
        return self.stored_weights + embeddings + self.other_parameters

    @property
    def active_parameters(self) -> int:
        return self.parameters - self.stored_weights + self.used_weights

    @property
    def matrix_edges(self) -> float:
        """Rows plus columns of the matrices that one token meets in an average layer."""
        attention = 4 * self.hidden + 2 * (self.heads + self.kv_heads) * self.head_dim
        blocks = self.layers + self.expert_layers * (self.experts_used + bool(self.shared_ffn) - 1)
        edges = blocks * self.hidden + self._ffn_width(self.experts_used)
        return attention + (2 + self.gated) * edges / self.layers

    def flops_per_token(self, seq: int) -> int:
        """Forward and backward, dense, with nothing recomputed."""
        weights = self.used_weights + self.vocab_weights * self.vocab_projection
        return 6 * weights + 12 * self.layers * seq * self.attention_width

    def tokens_attended(self, seq: int) -> float:
        """By an average token in an average layer, if masked scores are not computed."""
        if not self.vocab_projection:  # a masked model looks both ways
            return seq
        window = min(self.window or seq, seq)
        # The first tokens of a sample have less than a window behind them.
        in_window, share = window - window**2 / (2 * seq), self.window_layers / self.layers
        return share * in_window + (1 - share) * seq / 2

    def _ffn_width(self, experts: int) -> int:
        """Summed over the layers."""
        mixed = self.expert_layers * (experts * self.expert_ffn + self.shared_ffn)
        return (self.layers - self.expert_layers) * self.ffn + mixed

    def _weights(self, experts: int) -> int:
        routers = self.expert_layers * self.experts
        feed_forward = self.hidden * (routers + (2 + self.gated) * self._ffn_width(experts))
        return self.layers * self.attention_weights + feed_forward

    def _check_values(self) -> None:
        for key, (least, most) in _LIMITS.items():
            value = getattr(self, key)
            if type(value) is int and least <= value <= most:
                continue
            if value is None and key in ("batch", "seq", "systems"):
                continue
            number = whole_number(key, value, least)
            if number > most:
                raise InputError(f"{key} is above the limit of {most:,}. Check its digits.")
            object.__setattr__(self, key, number)  # NumPy's integers would overflow in products
        for key in ("gated", "tied", "vocab_projection"):
            if getattr(self, key) not in (True, False):
                raise InputError(f"{key} must be true or false, not {quoted(getattr(self, key))}.")
        share: object = 0 if self.sparsity is None else self.sparsity
        if not isinstance(share, float | numbers.Real) or not 0 <= float(share) < 1:
            raise InputError(
                f"sparsity must be at least 0 and below 1, such as 0.75, not {quoted(share)}."
            )

    def _check_heads(self) -> None:
        if not self.head_dim and self.hidden % self.heads:
            raise InputError(f"hidden ({self.hidden}) must be a multiple of heads ({self.heads}).")
        if self.kv_heads and self.heads % self.kv_heads:
            raise InputError(
                f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})."
            )
        if self.window_layers > self.layers:
            raise InputError(
                f"window_layers ({self.window_layers}) must be at most layers ({self.layers})."
            )

    def _check_experts(self) -> None:
        if not self.experts:
            for key in ("experts_used", "expert_layers", "expert_ffn", "shared_ffn"):
                if getattr(self, key):
                    raise InputError(f"{key} is given for a model with no experts. Give experts.")
        elif not self.experts_used:
            raise InputError("give experts_used too: the number of experts that one token uses.")
        elif self.experts_used > self.experts:
            raise InputError(
                f"experts_used ({self.experts_used}) must be at most experts ({self.experts})."
            )
        elif self.expert_layers > self.layers:
            raise InputError(
                f"expert_layers ({self.expert_layers}) must be at most layers ({self.layers})."
            )
