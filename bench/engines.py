"""Times each prediction engine on several model types and batch sizes, on one thread.

The output is a Markdown table in nanoseconds per row. An empty cell means that the engine does not
support the model or table. The last columns give the engine that is selected automatically, and its
time relative to the fastest.
"""

import argparse
import time
from collections import deque
from typing import Any

from tables import make_synthetic_table

import hornbeam as hb
from hornbeam import _core

ENGINES = ["generic", "interleaved", "implicit", "quantized", "sparse"]
#: Small calls each get different rows, or the branch predictor would learn their paths.
MAX_CALLS = 500
MAX_ROWS = 10_000
MIN_MEASUREMENT_SECONDS = 0.01


def make_booster(growth: str, **params: Any) -> Any:
    return hb.GradientBoostingClassifier(
        n_estimators=100, growth=growth, early_stopping=False, **params
    )


#: The synthetic table and the estimator of each model type.
MODELS = {
    "level-wise": ("50kx28-binary", make_booster("level_wise", max_depth=8)),
    "leaf-wise": ("50kx28-binary", make_booster("leaf_wise", max_leaf_nodes=255)),
    "symmetric": ("50kx28-binary", make_booster("symmetric", max_depth=6)),
    "multiclass": ("10kx54-7class", make_booster("level_wise", max_depth=6)),
    "500 features": ("10kx500-binary", make_booster("level_wise", max_depth=6)),
    "categorical": ("20kx30-text", make_booster("level_wise", max_depth=8)),
    "sparse": ("50kx50000-words", make_booster("level_wise", max_depth=8)),
    "deep forest": ("20kx28-binary", hb.RandomForestClassifier()),
    "oblique forest": ("5kx50-binary", hb.RandomForestClassifier(oblique=True)),
}


def measure_cpu_seconds(predictor: _core.Predictor, batches: list[Any]) -> float:
    """Return the mean CPU time of one pass over `batches`."""
    start, pass_count = time.thread_time(), 0
    while (elapsed := time.thread_time() - start) < MIN_MEASUREMENT_SECONDS or not pass_count:
        deque(map(predictor.predict_raw, batches), 0)
        pass_count += 1
    return elapsed / pass_count


def compare_engines(model: hb.Model, X: Any, batch_size: int, repeats: int) -> list[str]:
    """Return the table cells for one model and batch size."""
    row_count = min(MAX_CALLS, max(1, MAX_ROWS // batch_size)) * batch_size
    batches = [model._read_table(X[i : i + batch_size]) for i in range(0, row_count, batch_size)]
    automatic = _core.Predictor(model._core, None)
    # A large model is compiled only after enough rows have been predicted.
    deque(map(automatic.predict_raw, batches * max(1, MAX_ROWS // row_count)), 0)
    selected_engine = automatic.get_engine_name(batches[0])

    predictors = {engine: _core.Predictor(model._core, engine) for engine in ENGINES}
    seconds: dict[str, list[float]] = {
        engine: [] for engine in ENGINES if predictors[engine].get_engine_name(batches[0]) == engine
    }
    for _ in range(repeats):
        for engine, measurements in seconds.items():
            measurements.append(measure_cpu_seconds(predictors[engine], batches))
    nanoseconds = {engine: 1e9 * min(values) / row_count for engine, values in seconds.items()}
    cells = [f"{nanoseconds[engine]:,.0f}" if engine in nanoseconds else "" for engine in ENGINES]
    ratio = nanoseconds[selected_engine] / min(nanoseconds.values())
    return [*cells, selected_engine, f"{ratio:.2f}"]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[1, 4, 16, 64, 10_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    header = ["Model", "Rows", *ENGINES, "Selected", "Ratio"]
    print_row(*header)
    print_row(*["---"] * len(header))
    for name in arguments.models:
        table_name, estimator = MODELS[name]
        table = make_synthetic_table(table_name)
        model = estimator.fit(table.X, table.y).model_
        for batch_size in arguments.batch_sizes:
            cells = compare_engines(model, table.X_test, batch_size, arguments.repeats)
            print_row(name, f"{batch_size:,}", *cells)


if __name__ == "__main__":
    main()
