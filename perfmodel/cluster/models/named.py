"""The GPT-3 sizes, by name.

From Brown et al. 2020 (arXiv:2005.14165, Table 2.1), where two rows do not multiply out: 1.3b has
16 heads here, not 24, and 13b a width of 5120, not 5140, as in Cerebras-GPT. 111m, 256m and 590m
are Cerebras-GPT's (Dey et al. 2023, arXiv:2304.03208). 20b is the one timed in arXiv:2409.00287.
"""

from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.small_parameters import GPT3_POSITIONS, like_gpt

GPT3_VOCAB = 50257

# layers, hidden, heads
_SIZES = {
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

NAMED_MODELS = {
    name: like_gpt(
        ModelShape(
            name=name,
            layers=layers,
            hidden=hidden,
            heads=heads,
            vocab=GPT3_VOCAB,
            seq=GPT3_POSITIONS,
        )
    )
    for name, (layers, hidden, heads) in _SIZES.items()
}
