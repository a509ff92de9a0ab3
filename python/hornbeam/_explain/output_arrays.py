"""Allocation and reshaping of the arrays that the core writes explanations to."""

import math

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import FloatArray


def allocate_output(description: str, *shape: int) -> FloatArray:
    """Return an uninitialized array, or raise MemoryError if it cannot fit in memory."""
    byte_count = 8 * math.prod(shape)
    if byte_count > (limit := _core.get_memory_limit()):
        raise MemoryError(
            f"{description} of shape {shape} would take {byte_count / 1e9:,.1f} GB, but the memory "
            f"limit is {limit / 1e9:,.1f} GB; pass fewer rows at a time"
        )
    return np.empty(shape)


def squeeze_output_axis(values: FloatArray) -> FloatArray:
    """Remove the last axis if there is only one output."""
    return values[..., 0] if values.shape[-1] == 1 else values
