"""Helpers that all plots share. They stop Matplotlib from parsing user text as math or TeX."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from hornbeam._explain.formatting import escape_unprintable

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
BLUE = "#2f6db5"
RED = "#c8452f"
GRAY = "#777777"


def get_axes(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """Return `ax`, or the axes of a new figure whose size is in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def shorten_text(text: str, max_length: int = 36) -> str:
    """Remove the middle of long text, since long names often differ only at their ends."""
    text = escape_unprintable(text)
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
    )


def set_label(axis: Axis, text: str) -> None:
    axis.set_label_text(shorten_text(text, 60), **PLAIN_TEXT)


def set_ticks(axis: Axis, labels: Sequence[str], **style: Any) -> None:
    axis.set_ticks(range(len(labels)), labels, **PLAIN_TEXT, **style)


def add_legend(ax: Axes, artists: Sequence[Artist], labels: Sequence[str]) -> None:
    # matplotlib would drop a label that starts with an underscore.
    legend = ax.legend(
        artists, ["-"] * len(labels), frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=shorten_text(label, 24), **PLAIN_TEXT)


def find_output_index(output: Any, outputs: list[str]) -> int:
    """Resolve a class label, an output name or an output index."""
    if str(output) in outputs:
        return outputs.index(str(output))
    # If labels are numbers, an unknown label must not be mistaken for an index.
    has_numeric_labels = any(name.lstrip("-").isdigit() for name in outputs)
    if isinstance(output, Integral) and 0 <= int(output) < len(outputs) and not has_numeric_labels:
        return int(output)
    raise ValueError(f"output must be one of {outputs[:20]}; got {output!r}")
