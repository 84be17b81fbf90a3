"""The sizes of GPT-3 and of Llama 3, by name.

GPT-3's are from Brown et al. 2020 (arXiv:2005.14165, Table 2.1), where in two rows the heads
times their size is not the width. So, as in Cerebras-GPT, 1.3b has 16 heads here, not 24, and 13b
a width of 5120, not 5140. 111m, 256m and 590m are Cerebras-GPT's (Dey et al. 2023,
arXiv:2304.03208). 20b is the one timed in arXiv:2409.00287. Llama 3's are from Meta's config.json
files, with the length of its pre-training.
"""

from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.small_parameters import GPT3_POSITIONS, like_gpt, like_llama

GPT3_VOCAB = 50257

# layers, hidden, heads
_GPT3_SIZES = {
    "gpt3-111m": (10, 768, 12),
    "gpt3-125m": (12, 768, 12),
    "gpt3-256m": (14, 1088, 17),
    "gpt3-350m": (24, 1024, 16),
    "gpt3-590m": (18, 1536, 12),
    "gpt3-760m": (24, 1536, 16),
    "gpt3-1.3b": (24, 2048, 16),
    "gpt3-2.7b": (32, 2560, 32),
    "gpt3-6.7b": (32, 4096, 32),
    "gpt3-13b": (40, 5120, 40),
    "gpt3-20b": (44, 6144, 64),
    "gpt3-175b": (96, 12288, 96),
}

# layers, hidden, heads, ffn
_LLAMA3_SIZES = {
    "llama3-8b": (32, 4096, 32, 14336),
    "llama3-70b": (80, 8192, 64, 28672),
    "llama3-405b": (126, 16384, 128, 53248),
}


def _gpt3(name: str, layers: int, hidden: int, heads: int) -> ModelShape:
    shape = ModelShape(
        name=name,
        family="gpt",
        layers=layers,
        hidden=hidden,
        heads=heads,
        vocab=GPT3_VOCAB,
        seq=GPT3_POSITIONS,
    )
    return like_gpt(shape)


def _llama3(name: str, layers: int, hidden: int, heads: int, ffn: int) -> ModelShape:
    shape = ModelShape(
        name=name,
        family="llama",
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=8,
        ffn=ffn,
        vocab=128_256,
        gated=True,
        tied=False,
        seq=8192,
    )
    return like_llama(shape)


NAMED_MODELS = {
    **{name: _gpt3(name, *sizes) for name, sizes in _GPT3_SIZES.items()},
    **{name: _llama3(name, *sizes) for name, sizes in _LLAMA3_SIZES.items()},
}
