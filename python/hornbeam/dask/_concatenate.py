"""Concatenates partitions into the array or frame that a gathered fit reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam._data.arrays import Array


def concatenate_arrays(arrays: Sequence[Any]) -> Array:
    # np.concatenate would drop the masks, and so turn missing values into numbers.
    concatenate: Any = np.ma.concatenate if any(map(np.ma.is_masked, arrays)) else np.concatenate
    result: Array = concatenate(arrays)
    return result


def concatenate_features(partitions: dict[int, Any], name: str) -> Any:
    """`partitions` are keyed by their index in the collection `name`."""
    indices = sorted(partitions)
    ordered = [partitions[index] for index in indices]
    if any(hasattr(partition, "tocsr") for partition in ordered):
        raise ValueError("sparse matrices cannot be distributed; convert them to dense arrays")
    if not hasattr(ordered[0], "iloc"):
        return concatenate_arrays(ordered)

    import pandas as pd

    for index, frame in zip(indices, ordered, strict=True):
        # pd.concat would fill an absent column with missing values.
        if different := frame.columns.symmetric_difference(ordered[0].columns).tolist():
            raise ValueError(
                f"partitions {indices[0]} and {index} of {name} differ in the columns {different}; "
                "give all partitions the same columns"
            )
    # pd.concat keeps the categorical dtype only if all partitions list the same categories.
    categorical_dtypes = {
        label: "category"
        for frame in ordered
        for label, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    return pd.concat(ordered, ignore_index=True).astype(categorical_dtypes)
