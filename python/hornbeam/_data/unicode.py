"""Text validation and normalization for the core, which reads UTF-8 and has no Unicode tables.

The bindings import this module by name.
"""

import unicodedata
import warnings
from collections.abc import Iterable
from inspect import currentframe
from typing import Any


def normalize_code_point(code_point: int) -> str:
    """Return the character without its case and in decomposed form, or "" if it is invisible."""
    character = chr(code_point)
    if character.isspace() or unicodedata.category(character) in ("Cf", "Cs"):
        return ""
    # Case folding can leave a composed character, and decomposition an uppercase one.
    decomposed = unicodedata.normalize("NFKD", character)
    return unicodedata.normalize("NFKD", decomposed.upper().casefold())


def emit_warning(message: bytes) -> None:
    """Issue a warning of the core, attributed to the first caller outside this package."""
    frame, stack_level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("hornbeam."):
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message.decode(errors="replace"), UserWarning, stack_level)


def check_encodable(values: Iterable[Any], description: str) -> None:
    """Raise if any of the strings among `values` has a lone surrogate, which UTF-8 cannot hold."""
    for value in values:
        try:
            if isinstance(value, str):
                value.encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"{description} {str(value)!r:.60}, which has a lone surrogate and is not valid "
                "Unicode; read the source with its real encoding, or replace the character with "
                'text.encode(errors="replace").decode()'
            ) from None
