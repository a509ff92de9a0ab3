"""Public docstrings follow the NumPy convention.

Ruff's pydocstyle rules cannot check this: they skip private modules, and cannot see the docstrings
that estimators assemble at import time.
"""

import inspect
import re

import pytest

import hornbeam as hb

SECTION_NAMES = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Notes", "Examples")


def collect_public_objects():
    objects = {}
    for module in hb, hb.plot, hb.dask:
        for name in module.__all__:
            value = objects[f"{module.__name__}.{name}"] = getattr(module, name)
            for base in inspect.getmro(value)[::-1] if inspect.isclass(value) else ():
                for attribute, member in vars(base).items():
                    is_public = not attribute.startswith(("_", "set_"))
                    is_method = inspect.isfunction(member) or isinstance(member, property)
                    if base.__module__.startswith("hornbeam") and is_public and is_method:
                        objects[f"{name}.{attribute}"] = member
    return objects


PUBLIC_OBJECTS = collect_public_objects()
ESTIMATOR_NAMES = [n for n in hb.__all__ if n.endswith(("Classifier", "Regressor", "Ranker"))]


def parse_sections(value):
    """Return the description, and the text of each section by its name."""
    description, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(value.__doc__))
    return description, dict(zip(parts[::2], parts[1::2], strict=True))


def parse_entries(section):
    """Return the type of each name that a Parameters section documents."""
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: : (.*))?$", section, re.MULTILINE)
    return {name: type_text for names, type_text in entries for name in names.split(", ")}


def test_docstrings_have_a_summary_line_and_standard_sections():
    def is_valid(value):
        description, sections = parse_sections(value)
        summary = description.partition("\n\n")[0]
        return "\n" not in summary and summary.endswith(".") and set(sections) <= set(SECTION_NAMES)

    assert [name for name, value in PUBLIC_OBJECTS.items() if not is_valid(value)] == []


def test_parameters_sections_match_the_signatures():
    def is_complete(value):
        section = parse_sections(value)[1].get("Parameters")
        if section is None:
            return True
        return set(parse_entries(section)) >= set(inspect.signature(value).parameters) - {"self"}

    assert [name for name, value in PUBLIC_OBJECTS.items() if not is_complete(value)] == []


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_docstring_gives_each_default(name):
    estimator_class = getattr(hb, name)
    entries = parse_entries(parse_sections(estimator_class)[1]["Parameters"])
    documented = {key: text.partition(", default=")[2] for key, text in entries.items()}
    defaults = estimator_class().get_params()
    assert documented == {key: repr(value).replace("'", '"') for key, value in defaults.items()}
