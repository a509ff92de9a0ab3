"""The C++ sources keep their layout: includes run one way, and directories stay small."""

import re
from collections import Counter
from pathlib import Path

CPP_DIRECTORY = Path(__file__).parents[2] / "cpp"
SOURCE_DIRECTORY = CPP_DIRECTORY / "src"
MAX_FILES_PER_DIRECTORY = 22
#: From the bottom up. A file may include headers of its own layer and of the layers before it.
LAYERS = [
    "util",
    "simd",
    "threading",
    "collective",
    "data",
    "model",
    "predict",
    "objective",
    "metric",
    "tree",
    "features",
    "explain",
    "ensemble",
    "boosting",
]
#: The public headers that declare the entry points of a layer. The others hold shared types.
PUBLIC_HEADER_LAYERS = {
    "hornbeam/model_builder.hpp": "model",
    "hornbeam/predictor.hpp": "predict",
    "hornbeam/importances.hpp": "explain",
    "hornbeam/partial_dependence.hpp": "explain",
    "hornbeam/shap.hpp": "explain",
    "hornbeam/adaboost.hpp": "ensemble",
    "hornbeam/decision_tree.hpp": "ensemble",
    "hornbeam/forest.hpp": "ensemble",
    "hornbeam/boosting.hpp": "boosting",
    "hornbeam/boosting_control.hpp": "boosting",
}


def list_includes(directory):
    """Yield the path of each C++ file, relative to `directory`, with each header it includes."""
    for path in sorted(directory.rglob("*.[ch]pp")):
        for header in re.findall(r'^#include "(.+)"', path.read_text("utf-8"), re.MULTILINE):
            yield path.relative_to(directory).as_posix(), header


def get_layer_index(path):
    if path.startswith("hornbeam/"):
        return LAYERS.index(PUBLIC_HEADER_LAYERS.get(path, LAYERS[0]))
    return LAYERS.index(path.split("/")[0])


def test_includes_run_downward():
    includes = [*list_includes(SOURCE_DIRECTORY), *list_includes(CPP_DIRECTORY / "include")]
    assert includes
    violations = [
        f"{path} includes {header}"
        for path, header in includes
        if get_layer_index(header) > get_layer_index(path)
    ]
    assert not violations, "\n".join(violations)


def test_public_headers_include_no_private_header():
    includes = list_includes(CPP_DIRECTORY / "include")
    assert [header for _, header in includes if not header.startswith("hornbeam/")] == []


def test_only_prediction_includes_an_engine():
    violations = [
        f"{path} includes {header}"
        for path, header in list_includes(SOURCE_DIRECTORY)
        if header.startswith("predict/engines/") and not path.startswith("predict/")
    ]
    assert not violations, "\n".join(violations)


def test_directories_stay_small():
    file_counts = Counter(path.parent for path in SOURCE_DIRECTORY.rglob("*.[ch]pp"))
    assert [path for path, count in file_counts.items() if count > MAX_FILES_PER_DIRECTORY] == []
