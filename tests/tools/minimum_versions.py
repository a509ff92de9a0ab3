"""Prints each runtime dependency in pyproject.toml, pinned to its minimum version."""

import tomllib
from itertools import chain
from pathlib import Path


def read_minimum_versions():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
    return dict(requirement.split(">=") for requirement in requirements)


if __name__ == "__main__":
    for package, version in read_minimum_versions().items():
        print(f"{package}=={version}")
