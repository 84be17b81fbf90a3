"""The shape of a transformer: what its cost depends on, and no more."""

import numbers
from dataclasses import dataclass

from waferfold.perfmodel.cluster.models.mixing import Mixing
from waferfold.support.errors import InputError, quoted, whole_number

MOST_LAYERS = 10**4

# The least and the most of each size. The most is far beyond any model, to catch a typing error.
_LIMITS = {
    "layers": (1, MOST_LAYERS),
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
    "expert_hidden": (0, 10**7),
    "layers_without_ffn": (0, 10**4),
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
    """A transformer's sizes, with what its file says about how it is trained.

    `load_model` reads one from a name or a file. Only `layers`, `hidden`, `heads` and `vocab` are
    required.

    Parameters
    ----------
    name
        What reports call the model.
    layers, hidden, heads, vocab
        The number of layers, their width, the number of attention heads and the vocabulary's size.
    kv_heads, head_dim, ffn
        The number of key and value heads, a head's width and the feed-forward width. 0 means the
        usual `heads`, `hidden / heads` and `4 * hidden`.
    embedding_dim
        The width of the embedding, where it is not `hidden`.
    gated
        Whether the feed-forward layer has three matrices, not two.
    tied
        Whether the vocabulary projection shares the embedding's weights.
    vocab_projection
        Whether every token is projected on the vocabulary. It is false for a masked model.
    experts, experts_used, expert_layers
        The experts stored in a layer, how many of them a token uses, and how many layers have
        experts (all by default).
    expert_ffn, shared_ffn
        The width of one expert (`ffn` by default), and of a shared one that every token uses.
    other_parameters, other_in_layers
        The parameters that no layer's matrix holds, such as biases, norms and position embeddings,
        and the part of them that grows with the number of layers.
    batch, seq, systems
        Defaults for training: the samples in a step, the tokens in a sample, and the number of
        Cerebras systems.
    sparsity
        The default share of weights that are zero. It is None if the file does not give one level
        for all the layers' matrices.
    family
        Such as `"llama"` or `"gemma2"`. It is empty for a shape that no file or name gave.
    latent_weights
        The weights of a layer's attention, if that is latent, as DeepSeek's is. `head_dim` is then
        the mean of a key's width and a value's.
    window, window_layers
        The tokens that sliding-window attention looks back over, and how many layers use it (all by
        default).
    expert_hidden
        The width that the experts read and write, where it is not `hidden`.
    layers_without_ffn
        How many layers have no feed-forward block.
    mixing
        The sums over the layers that `load_model` finds when the sizes above do not describe every
        layer's attention, as with linear attention. Leave it out of a shape of your own.
    seq_doubt
        Why `seq` may not be the length that the model is trained at.
    caveats
        What the file asks for that a prediction leaves out.

    Examples
    --------
    >>> import waferfold as wf
    >>> shape = wf.ModelShape(layers=12, hidden=768, heads=12, vocab=50257)
    >>> shape.ffn, shape.parameters
    (3072, 123532032)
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
    expert_hidden: int = 0
    layers_without_ffn: int = 0
    mixing: Mixing | None = None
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
        if self.dense_layers < 0:
            raise InputError(
                f"layers_without_ffn ({self.layers_without_ffn}) and expert_layers "
                f"({self.expert_layers}) must together be at most layers ({self.layers})."
            )

    @property
    def attention_width(self) -> int:
        """The width of all the heads that attend to earlier tokens, in an average layer."""
        return round(self._total_width / self.layers)

    @property
    def attention_weights(self) -> int:
        """The number of weights in the matrices of an average layer's attention."""
        if self.mixing:
            return round(self.mixing.weights / self.layers)
        return self.latent_weights or 2 * self.hidden * (self.heads + self.kv_heads) * self.head_dim

    @property
    def dense_layers(self) -> int:
        """The number of layers that have a feed-forward block and no experts."""
        return self.layers - self.expert_layers - self.layers_without_ffn

    @property
    def unrouted_blocks(self) -> int:
        """The number of feed-forward blocks that every token uses: dense, or a shared expert."""
        return self.dense_layers + self.expert_layers * bool(self.shared_ffn)

    @property
    def mixing_blocks(self) -> int:
        """The number of layers that have attention, or a block that stands in its place."""
        return self.mixing.blocks if self.mixing else self.layers

    @property
    def routed_width(self) -> int:
        """The width of a token as it goes to an expert."""
        return self.expert_hidden or self.hidden

    @property
    def expert_weights(self) -> int:
        """The number of weights in one expert of one layer."""
        return (2 + self.gated) * self.routed_width * self.expert_ffn

    @property
    def used_ffn_width(self) -> int:
        """The width of the feed-forward blocks that one token uses, summed over the layers."""
        return self._unrouted_width + self.expert_layers * self.experts_used * self.expert_ffn

    @property
    def state_products(self) -> int:
        """One token's multiply-adds in the recurrences of all the layers, in a forward pass."""
        return self.mixing.state_products if self.mixing else 0

    @property
    def stored_weights(self) -> int:
        """The number of weights in the matrices of all the layers, with every expert."""
        return self._weights(self.experts)

    @property
    def used_weights(self) -> int:
        """The number of `stored_weights` that one token uses."""
        return self._weights(self.experts_used)

    @property
    def vocab_weights(self) -> int:
        """The number of weights in the embedding, or in the vocabulary projection."""
        return self.vocab * self.embedding_dim

    @property
    def parameters(self) -> int:
        """The number of parameters in the whole model."""
        embeddings = self.vocab_weights * (1 if self.tied else 2)
        return self.stored_weights + embeddings + self.other_parameters

    @property
    def active_parameters(self) -> int:
        """The number of parameters, without the experts that a token does not use."""
        return self.parameters - self.stored_weights + self.used_weights

    @property
    def matrix_edges(self) -> float:
        """Rows plus columns of the matrices that one token meets in an average layer."""
        usual = 4 * self.hidden + 2 * (self.heads + self.kv_heads) * self.head_dim
        attention = self.mixing.edges / self.layers if self.mixing else usual
        routed = self.expert_layers * self.experts_used * self.routed_width
        edges = self.unrouted_blocks * self.hidden + routed + self.used_ffn_width
        return attention + (2 + self.gated) * edges / self.layers

    def flops_per_token(self, seq: int) -> int:
        """Return one token's FLOPs, forward and backward, dense and with nothing recomputed.

        As is usual, attention counts every token of the sample, though half are masked. A layer
        with a sliding window counts only the window.

        Parameters
        ----------
        seq
            The number of tokens in a sample.
        """
        weights = self.used_weights + self.vocab_weights * self.vocab_projection
        beyond_window = max(0, seq - self.window) if self.vocab_projection else 0
        scores = self._total_width * seq - self._window_width * beyond_window
        return 6 * (weights + self.state_products) + 12 * scores

    def tokens_attended(self, seq: int) -> float:
        """Return how many tokens one attends to, averaged over the tokens and the layers.

        Masked scores are not counted.

        Parameters
        ----------
        seq
            The number of tokens in a sample.
        """
        if not self.vocab_projection:  # a masked model looks both ways
            return seq
        window = min(self.window or seq, seq)
        # The first tokens of a sample have less than a window behind them.
        in_window = window - window**2 / (2 * seq)
        share = self._window_width / max(1, self._total_width)
        return share * in_window + (1 - share) * seq / 2

    @property
    def _total_width(self) -> int:
        """The width of the heads that attend to earlier tokens, summed over the layers."""
        if self.mixing:
            return self.mixing.full_width + self.mixing.window_width
        return self.layers * self.heads * self.head_dim

    @property
    def _window_width(self) -> int:
        """The part of `_total_width` that sees only a window."""
        if self.mixing:
            return self.mixing.window_width
        return self.window_layers * self.heads * self.head_dim if self.window else 0

    @property
    def _unrouted_width(self) -> int:
        return self.dense_layers * self.ffn + self.expert_layers * self.shared_ffn

    def _weights(self, experts: int) -> int:
        attention = self.mixing.weights if self.mixing else self.layers * self.attention_weights
        routed = self.expert_layers * (self.hidden * self.experts + experts * self.expert_weights)
        return attention + routed + (2 + self.gated) * self.hidden * self._unrouted_width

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
        if not isinstance(self.mixing, Mixing | None):
            raise InputError(f"mixing comes only from a model's file, not {quoted(self.mixing)}.")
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
            for key in (
                "experts_used",
                "expert_layers",
                "expert_ffn",
                "shared_ffn",
                "expert_hidden",
            ):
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
