"""Validation and encoding of regression targets, class labels and group labels."""

from numbers import Number
from typing import Any

import numpy as np

from hornbeam._data.arrays import Array, as_array, as_numbers, check_one_value_per_row
from hornbeam._data.unicode import check_encodable


def as_targets(y: Any, name: str, n_rows: int, *, multi_output: bool = False) -> Array:
    """Convert `y` to shape `(n_rows, n_targets)`. Without `multi_output`, `n_targets` must be 1."""
    if y is None:
        raise ValueError(f"fit requires {name} to be passed, but the target {name} is None")
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has masked values; every row needs a target")
    targets = as_array(y.toarray() if multi_output and hasattr(y, "nnz") else y)
    if multi_output and len(targets.dtype.names or ()) == 2 and targets.dtype[0] == np.bool_:
        raise ValueError(
            f"{name} has fields for an event and a time; pass hornbeam.censored(time, event)"
        )
    # If a list contains a string, NumPy converts NaN and other numbers to strings too.
    if targets.dtype.kind == "U" and isinstance(y, list | tuple):
        targets = np.asarray(y, dtype=object)
    if multi_output and targets.ndim == 2 and len(targets) == n_rows and targets.shape[1] > 0:
        return targets
    if targets.shape == (n_rows, 1):
        from sklearn.utils.validation import column_or_1d

        targets = column_or_1d(targets, warn=True)
    return check_one_value_per_row(targets, name, n_rows)[:, None]


def as_numeric_targets(targets: Array, name: str) -> Array:
    """Convert the result of `as_targets` to numbers, for a model without classes."""
    try:
        return as_numbers(targets, name)
    except (TypeError, ValueError):
        text = next((value for value in targets.flat if isinstance(value, str | bytes)), None)
        if text is None:
            raise
    text = text.item() if isinstance(text, np.generic) else text
    raise ValueError(
        f"{name} must hold numbers, but has the text {text!r}; use a classifier to predict labels, "
        f"or convert {name} to numbers, for example with astype(float)"
    )


def as_groups(groups: Any, n_rows: int, name: str = "groups") -> Array | None:
    """Convert optional group labels to a group index for each row."""
    if groups is None:
        return None
    labels = as_targets(groups, name, n_rows)[:, 0]
    if labels.dtype.kind == "O" and not any(isinstance(label, str | Number) for label in labels):
        return _factorize_objects(labels, name)
    if labels.dtype.kind not in "mM":
        labels = as_labels(labels, name)
    elif np.isnat(labels).any():
        raise ValueError(f"{name} contains NaT, at row {np.isnat(labels).argmax()}")
    return np.unique(labels, return_inverse=True)[1]


def _factorize_objects(labels: Array, name: str) -> Array:
    """Assign indices to hashable objects, such as dates and UUIDs, in order of first occurrence."""
    for row, label in enumerate(labels):
        # NaT is not equal to itself, and comparing pandas.NA returns pandas.NA.
        if label is None or (label == label) is not True:
            raise ValueError(f"{name} has {label!r}, at row {row}; every row needs a group")
    indices: dict[Any, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels])


def censored(time: Any, event: Any) -> Array:
    """Build right-censored survival targets for `loss="cox"` or `loss="aft"`.

    Parameters
    ----------
    time : array-like of shape (n_rows,)
        The time of the event, or of censoring.
    event : array-like of bool, of shape (n_rows,)
        True or 1 if the event was observed, and False or 0 if the row is censored.

    Returns
    -------
    ndarray of shape (n_rows, 2)
        The lower and upper bound of each event time: `(time, time)` if the event was observed, and
        otherwise `(time, inf)`.

    Raises
    ------
    ValueError
        If the shapes differ, or `event` has a value other than 0 and 1.
    """
    times = as_numbers(time, "time")
    events = check_one_value_per_row(as_numbers(event, "event"), "event", times.size)
    if not (is_valid := np.isin(events, (0, 1))).all():
        raise ValueError(
            "event must be True or 1 where it was observed, and otherwise False or 0; "
            f"got {events[is_valid.argmin()]} at row {is_valid.argmin()}"
        )
    check_one_value_per_row(times, "time", times.size)
    return np.column_stack([times, np.where(events, times, np.inf)]).astype(np.float64)


# Pickles store the public path, which does not depend on the layout of private modules.
censored.__module__ = "hornbeam"


def as_labels(y: Array, name: str) -> Array:
    """Check that the labels in `y` are all strings or all finite numbers, and return them."""
    if y.dtype.kind == "O":
        is_text = [isinstance(label, str) for label in y]
        if all(is_text):
            return y
        if any(is_text):
            row = is_text.index(False)
            raise ValueError(f"{name} has {y[row]!r} among text labels, at row {row}")
        y = np.array(y.tolist())
    if y.dtype == np.longdouble:
        y = y.astype(np.float64)
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"{name} contains NaN or infinity, at row {np.isfinite(y).argmin()}")
    if y.dtype.kind not in "biufUT":
        raise ValueError(
            f"Unknown label type: {name} must hold text, integers or booleans, with none missing; "
            f"got dtype {y.dtype}"
        )
    return y


def find_classes(labels: Array) -> Array:
    """Return the sorted unique labels, including those that only rows of weight 0 have."""
    if labels.dtype.kind == "O":
        classes = np.array(sorted(set(labels)), dtype=object)
    else:
        classes = np.unique(labels)
    if classes.dtype.kind in "OU":
        check_encodable(classes.tolist(), "y has the label")
    if classes.dtype.kind == "f" and (fractions := classes % 1).any():
        remedy = "use a regressor for continuous targets"
        if classes[0] >= 0 and classes[-1] <= 1:
            remedy += ", such as GradientBoostingRegressor(loss='cross_entropy') for probabilities"
        raise ValueError(
            f"Unknown label type: continuous. y has the non-integer label "
            f"{classes[fractions.argmax()]}; {remedy}"
        )
    # Floats this large may be distinct integers that NumPy has rounded to the same value.
    if classes.dtype.kind in "uf" and max(map(abs, classes.tolist())) >= 2**63:
        raise ValueError("y has labels of 2**63 or more; pass them as text")
    return classes


def read_targets(
    y: Any, name: str, n_rows: int, classes: list[Array], weights: Array | None
) -> Array:
    """Convert evaluation targets for a model with these `classes`, empty for regression."""
    targets = as_targets(y, name, n_rows, multi_output=True)
    if not classes:
        return as_numeric_targets(targets, name)
    if targets.shape[1] != len(classes):
        raise ValueError(
            f"{name} has {targets.shape[1]} columns, but the training y has {len(classes)}"
        )
    return np.column_stack(
        [
            encode_labels(as_labels(labels, name), target_classes, weights, name)
            for labels, target_classes in zip(targets.T, classes, strict=True)
        ]
    )


def encode_labels(labels: Array, classes: Array, weights: Array | None, name: str) -> Array:
    """Return the index in `classes` of each label. A row of weight 0 may have any label."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    if labels.dtype.kind == "O":
        codes = np.array([indices.get(label, -1) for label in labels], np.int32)
    else:
        unique_labels = np.unique(labels)
        unique_codes = np.array(
            [indices.get(label, -1) for label in unique_labels.tolist()], np.int32
        )
        codes = unique_codes[unique_labels.searchsorted(labels)]
    if weights is not None:
        codes[weights == 0] = 0
    if codes.min(initial=0) < 0:
        label = labels[codes < 0].tolist()[0]
        raise ValueError(f"{name} has the label {label!r}, which no training row has")
    return codes.astype(np.min_scalar_type(len(classes)))
