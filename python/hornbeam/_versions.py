"""Minimum versions of optional dependencies, which pip enforces only through an extra."""

import re
from functools import cache
from importlib import import_module

# These must match the extras in pyproject.toml.
MINIMUM_VERSIONS = {
    "distributed": "2025.12",
    "matplotlib": "3.8",
    "onnx": "1.18",
    "pandas": "2.0",
    "polars": "1.3",
    "pyarrow": "16",
}


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


@cache
def check_version(package: str) -> None:
    """Raise ImportError if the installed `package` is older than its minimum version."""
    installed, minimum = import_module(package).__version__, MINIMUM_VERSIONS[package]
    if _parse_version(installed) < _parse_version(minimum):
        raise ImportError(
            f"Hornbeam requires {package} {minimum} or later, but {installed} is installed; "
            f"run: pip install --upgrade '{package}>={minimum}'"
        )


def check_container_version(container: object) -> None:
    """Call `check_version` for the library that defines the type of a table or column."""
    if (package := type(container).__module__.partition(".")[0]) in MINIMUM_VERSIONS:
        check_version(package)
