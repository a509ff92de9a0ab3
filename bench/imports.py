"""Compares prediction with imported models against their own libraries, lignum and oneDAL.

It also times single-row prediction from C++.
"""

import argparse
import os
import pickle
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import boosters
import forests
import numpy as np
import report
import tables
from compare import make_settings, measure_prediction
from library import BINS, HornbeamLibrary, Library, Predictor, Settings
from runner import Runner
from tables import Table

import hornbeam as hb

TABLES = ["20kx28-binary", "20kx28-regression", "20kx54-7class", "50kx500-binary"]
ROW_TABLE = "20kx28-binary"
ROW_DEPTH = 6
TIMED_ROWS = 10_000
TREE_COUNT, REPEAT_COUNT = 100, 3
THREAD_COUNT = len(os.sched_getaffinity(0))


class Imported(Library):
    """Adds Hornbeam to the predictors that a library's model is converted to."""

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        predictor = HornbeamLibrary().make_predictor(hb.import_model(model), table, settings)
        return {
            report.HORNBEAM_NAME: predictor,
            **super().make_converted_predictors(model, table, settings),
        }


class XGBoost(Imported, boosters.XGBoost):
    learner = "level_wise"


class LightGBM(Imported, boosters.LightGBM):
    learner = "leaf_wise"


class CatBoost(Imported, boosters.CatBoost):
    learner = "symmetric"


class ScikitLearn(forests.ScikitLearn):
    """lignum cannot load scikit-learn's models, and oneDAL loads them through Treelite."""

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        if settings.learner == "forest" and table.n_classes > 2:
            return {}  # oneDAL rejects multiclass forests.
        daal = boosters.make_onedal_predictor(
            import_module("treelite.sklearn").import_model(model), table, settings
        )
        return {"oneDAL": daal}


class Forest(Imported, ScikitLearn):
    learner = "forest"


class HistogramBoosting(Imported, ScikitLearn):
    learner = "leaf_wise"

    def fit(self, table: Table, settings: Settings) -> Any:
        name = "HistGradientBoosting" + ("Classifier" if table.n_classes else "Regressor")
        return getattr(self.api, name)(
            max_iter=settings.tree_count,
            max_leaf_nodes=settings.max_leaves,
            max_bins=BINS,
            early_stopping=False,
        ).fit(table.X, table.y)


SOURCES = {
    "xgboost": XGBoost(),
    "lightgbm": LightGBM(),
    "catboost": CatBoost(),
    "sklearn-forest": Forest(),
    "sklearn-histogram": HistogramBoosting(),
}


def compare_source(source: Any, table_file: Path) -> tuple[report.Comparison, float]:
    """Return the prediction times of a model from `source`, and the seconds to import it."""
    settings = make_settings(source.learner, TREE_COUNT, THREAD_COUNT)
    comparison: report.Comparison = {}
    with Runner(source, table_file, settings) as runner:
        runner.call("fit")
        measure_prediction({source.name: runner}, REPEAT_COUNT, comparison)
        import_seconds = runner.call("time_with_model", hb.import_model)
    assert np.isclose(comparison[report.HORNBEAM_NAME].loss, comparison[source.name].loss, 1e-6)
    return comparison, import_seconds


def measure_jobs(table_names: list[str], source_names: list[str]) -> dict[str, report.Timings]:
    jobs = {}
    with tempfile.TemporaryDirectory() as directory:
        table_file = Path(directory, "table.pickle")
        for table_name in table_names:
            table_file.write_bytes(pickle.dumps(tables.load_table(table_name)))
            for source_name in source_names:
                comparison, import_seconds = compare_source(SOURCES[source_name], table_file)
                title = f"{Path(table_name).stem}, {source_name}"
                print(f"{title}: imported in {1e3 * import_seconds:.1f} ms\n")
                print(f"{report.format_details(comparison)}\n", flush=True)
                jobs[f"{title}, batch"] = report.get_timings(comparison, "batch")
                jobs[f"{title}, one row"] = report.get_timings(comparison, "one_row")
    return jobs


def build_one_row() -> Path:
    bench_directory = Path(__file__).parent
    directory = bench_directory.parent / "build" / "bench"
    xsimd = import_module("pythran").get_include()
    options = ["-DCMAKE_BUILD_TYPE=Release", f"-DXSIMD_INCLUDE_DIR={xsimd}"]
    for command in (
        ["-S", bench_directory, "-B", directory, *options],
        ["--build", directory, "-j2", "-t", "one_row"],
    ):
        subprocess.run(["cmake", *command], check=True, stdout=subprocess.DEVNULL)
    return directory / "one_row"


def time_one_row(name: str, program: Path, directory: Path) -> list[str]:
    source, table = SOURCES[name], tables.load_table(ROW_TABLE)
    source.import_api()
    settings = Settings(source.learner, ROW_DEPTH, None, TREE_COUNT, THREAD_COUNT)
    model, rows = hb.import_model(source.fit(table, settings)), table.X_test[:TIMED_ROWS]
    model.save(directory / "model.hbm")
    rows.tofile(directory / "rows")
    output = subprocess.check_output(
        [program, directory / "model.hbm", directory / "rows"], text=True
    )
    nanoseconds, n_allocations, total = output.split()
    assert np.isclose(float(total), model.predict_proba(rows)[:, 1].sum(), rtol=1e-12)
    return [name, nanoseconds, n_allocations]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tables", nargs="*", default=TABLES, help="synthetic tables or Parquet files, of numbers"
    )
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--one-row", type=Path, help="one_row.cpp's program, if it is built")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    program = arguments.one_row or build_one_row()
    print(report.format_jobs(measure_jobs(arguments.tables, arguments.sources)), end="\n\n")
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            time_one_row(name, program, Path(directory))
            for name in arguments.sources
            if not name.startswith("sklearn")
        ]
    print(report.format_table(["Source", "Row from C++, ns", "Allocations"], rows))


if __name__ == "__main__":
    main()
