"""The core's quantization, matrix products and elementwise arithmetic, on numpy arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dragoman import _native
from dragoman.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["Quantized", "add", "dequantize", "div", "matmul", "mul", "quantize", "sub"]


@dataclass(frozen=True, eq=False)
class Quantized:
    """An array in one of GGUF's block types. The last axis of `blocks` has the bytes of a row."""

    blocks: NDArray[np.uint8]
    block_type: str

    def __post_init__(self) -> None:
        _, size = _native.block_size(self.block_type)
        blocks = self.blocks
        if not isinstance(blocks, np.ndarray) or blocks.dtype != np.uint8 or not blocks.ndim:
            raise InputError("Blocks are a numpy array of uint8, with the bytes of each row.")
        if blocks.shape[-1] % size:
            raise InputError(
                f"A row of {self.block_type} is a multiple of {size} bytes, not {blocks.shape[-1]}."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the values."""
        weights, size = _native.block_size(self.block_type)
        return (*self.blocks.shape[:-1], self.blocks.shape[-1] // size * weights)

    @property
    def nbytes(self) -> int:
        return self.blocks.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        return Quantized, (self.blocks, self.block_type)

    @cached_property
    def _packed(self) -> _native.Matrix:
        return _native.Matrix(_rows(self.blocks), self.block_type)


def quantize(array: ArrayLike, block_type: str) -> Quantized:
    """Quantizes along the last axis, to F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0 or Q5_1."""
    values = _float32(array)
    blocks = _native.quantize(_rows(values), block_type)
    return Quantized(blocks.reshape(*values.shape[:-1], blocks.shape[-1]), block_type)


def dequantize(
    quantized: Quantized | NDArray[np.uint8], block_type: str | None = None
) -> NDArray[np.float32]:
    """The values of a `Quantized`, or of bare blocks of any type."""
    if not isinstance(quantized, Quantized):
        if block_type is None:
            raise InputError('Bare blocks need their type, as in dequantize(blocks, "Q4_K").')
        quantized = Quantized(quantized, block_type)
    values = _native.dequantize(_rows(quantized.blocks), quantized.block_type)
    return values.reshape(quantized.shape)


def matmul(inputs: ArrayLike, weights: Quantized | ArrayLike) -> NDArray[np.float32]:
    """`inputs @ weights.T`, as in a linear layer: [..., columns] by [rows, columns].

    A `Quantized` is packed on its first product, and keeps the packed form for later ones.
    """
    values = _float32(inputs)
    matrix = weights if isinstance(weights, Quantized) else quantize(weights, "F32")
    if len(matrix.shape) != 2 or matrix.shape[1] != values.shape[-1]:
        raise InputError(
            f"Inputs of shape {values.shape} need weights of shape (rows, {values.shape[-1]}), "
            f"not {matrix.shape}."
        )
    return matrix._packed.multiply(_rows(values)).reshape(*values.shape[:-1], matrix.shape[0])


def add(left: ArrayLike, right: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`left + right`, broadcast, computed in float32 and rounded once.

    Each side is float32, float16 or `ml_dtypes.bfloat16`, with any strides. Unless `dtype` says
    otherwise, the result has the type that the arrays share, and float32 if they differ.
    """
    return _elementwise("add", left, right, dtype)


def sub(left: ArrayLike, right: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`left - right`, in the manner of `add`."""
    return _elementwise("sub", left, right, dtype)


def mul(left: ArrayLike, right: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`left * right`, in the manner of `add`."""
    return _elementwise("mul", left, right, dtype)


def div(left: ArrayLike, right: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`left / right`, in the manner of `add`."""
    return _elementwise("div", left, right, dtype)


def _elementwise(
    operation: Literal["add", "sub", "mul", "div"],
    left: ArrayLike,
    right: ArrayLike,
    dtype: DTypeLike | None,
) -> NDArray[Any]:
    typed = {side.dtype for side in (left, right) if isinstance(side, np.ndarray | np.generic)}
    # Python's numbers and lists have no type of their own to keep.
    sides = [
        np.asarray(side) if isinstance(side, np.ndarray | np.generic) else _as_float32(side)
        for side in (left, right)
    ]
    try:
        shape = np.broadcast_shapes(*(side.shape for side in sides))
        if dtype is None:
            dtype = typed.pop() if len(typed) == 1 else np.float32
        out = np.empty(shape, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot {operation} these arrays: {error}") from error
    first, second = (np.broadcast_to(_for_core(side), shape) for side in sides)
    _native.elementwise(operation, first, second, _for_core(out))
    return out


def _for_core(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.name == "bfloat16":
        array = array.view(np.uint16)
    elif array.dtype not in (np.float32, np.float16):
        raise InputError(
            f"Expected float32, float16 or bfloat16, not {array.dtype}. Convert it with astype."
        )
    return np.require(array, requirements="A")


def _as_float32(array: ArrayLike) -> NDArray[np.float32]:
    try:
        return np.asarray(array).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected an array of real numbers: {error}") from error


def _float32(array: ArrayLike) -> NDArray[np.float32]:
    return np.atleast_1d(_as_float32(array))


def _rows(array: NDArray[Any]) -> NDArray[Any]:
    flat = array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
    return np.require(flat, requirements=("C", "A"))
