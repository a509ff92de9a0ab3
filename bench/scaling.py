"""Measures the cost of ten times the rows, columns, trees or categories, and of one thread."""

import pickle
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import report
import tables
from compare import LIBRARIES, make_settings
from library import Settings
from runner import Runner

REPEATS = 3
ROW_COUNT_BY_LEARNER = {"level_wise": 100_000, "symmetric": 100_000, "forest": 10_000}


def replace_id_column(table: tables.Table, n_categories: int) -> tables.Table:
    rng = np.random.default_rng(0)

    def redraw_ids(X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(text_9=rng.integers(n_categories, size=len(X)).astype(str))

    return replace(table, X=redraw_ids(table.X), X_test=redraw_ids(table.X_test))


def measure_costs(table: tables.Table, settings: Settings, file: Path) -> np.ndarray:
    """Return the seconds to fit, the peak megabytes, and the seconds to predict one test row."""
    file.write_bytes(pickle.dumps(table))
    library = next(candidate for candidate in LIBRARIES if settings.learner in candidate.learners)
    with Runner(library, file, settings) as runner:
        fits = [runner.call("fit") for _ in range(REPEATS)]
        runner.call("prepare_predictors")
        batch = runner.call("time_prediction", library.name)["batch"]
    return np.array([min(fits)[0], fits[0][1], batch / len(table.y_test)])


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "table.pickle")
        for learner in sys.argv[1:] or ROW_COUNT_BY_LEARNER:
            row_count = ROW_COUNT_BY_LEARNER[learner]
            settings = make_settings(learner, 50, 2)
            small, large = (
                tables.load_table(f"{row_count}x30-binary"),
                tables.load_table(f"{10 * row_count}x30-binary"),
            )
            categorical_table = tables.load_table(f"{10 * row_count // 4}x30-text")
            base_costs, large_costs = (
                measure_costs(small, settings, file),
                measure_costs(large, settings, file),
            )
            ratios = {
                "10 times the rows": large_costs / base_costs,
                "10 times the columns": measure_costs(
                    tables.load_table(f"{row_count}x300-binary"), settings, file
                )
                / base_costs,
                "10 times the trees": measure_costs(small, replace(settings, tree_count=500), file)
                / base_costs,
                "10 times the categories": measure_costs(
                    replace_id_column(categorical_table, row_count // 2), settings, file
                )
                / measure_costs(
                    replace_id_column(categorical_table, row_count // 20), settings, file
                ),
                "1 thread instead of 2": measure_costs(
                    large, replace(settings, thread_count=1), file
                )
                / large_costs,
            }
            rows += [
                [learner, scenario, *(f"{x:.2f}" for x in values)]
                for scenario, values in ratios.items()
            ]
    print(
        report.format_table(
            ["Learner", "With", "Fit time", "Memory", "Time per predicted row"], rows
        )
    )


if __name__ == "__main__":
    main()
