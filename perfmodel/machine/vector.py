"""The vector that a collective moves: its elements, and the 32-bit words that carry them."""

from dataclasses import dataclass

from waferfold.support.errors import InputError, choose, quoted, whole_number

DTYPE_BYTES = {"f32": 4, "i32": 4, "f16": 2, "bf16": 2, "i16": 2}
_ALIASES = {
    "float32": "f32",
    "fp32": "f32",
    "int32": "i32",
    "float16": "f16",
    "fp16": "f16",
    "bfloat16": "bf16",
    "int16": "i16",
}

MAX_LENGTH = 2**30


@dataclass(frozen=True)
class Vector:
    """`length` elements of `dtype`. A word carries one, or two 16-bit ones if `packed`."""

    length: int
    dtype: str = "f32"
    packed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", whole_number("the length", self.length))
        name = getattr(self.dtype, "__name__", self.dtype)  # a type such as numpy.float16
        object.__setattr__(self, "dtype", choose("dtype", name, DTYPE_BYTES, _ALIASES))
        if self.packed not in (True, False):
            raise InputError(f"packed must be True or False, not {quoted(self.packed)}.")
        object.__setattr__(self, "packed", bool(self.packed))
        if self.length > MAX_LENGTH:
            raise InputError(f"a length of {self.length:,} is past the limit of {MAX_LENGTH:,}.")
        if self.packed and DTYPE_BYTES[self.dtype] != 2:
            raise InputError(
                f"only 16-bit elements can be packed, and {self.dtype} has 32 bits. "
                "Choose f16, bf16 or i16, or do not pack."
            )

    def __str__(self) -> str:
        packing = f" packed in {self.words:,} words" if self.packed else ""
        return f"{self.length:,} {self.dtype}{packing}"

    @property
    def words(self) -> int:
        return (self.length + 1) // 2 if self.packed else self.length

    @property
    def ends_in_half_word(self) -> bool:
        return self.packed and self.length % 2 == 1

    @property
    def word_bytes(self) -> int:
        """The memory that the elements of one word take."""
        return DTYPE_BYTES[self.dtype] * (1 + self.packed)

    @property
    def bytes(self) -> int:
        return self.length * DTYPE_BYTES[self.dtype]
