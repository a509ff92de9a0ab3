"""Times importing each library, and saving and loading a model in its fastest format."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import report
import tables
from compare import LIBRARIES, make_settings
from library import Library, Settings
from runner import measure_median_seconds

import hornbeam as hb

TABLE_NAME = "20kx28-binary"
MODULES = ["hornbeam", "hessboost", "bonsai", "xgboost", "lightgbm", "catboost", "lignum"]
IMPORT_REPEATS = 5

#: A function that saves a model to a path, and one that loads it with the library's module.
Format = tuple[Callable[[Any, str], Any], Callable[[Any, str], Any]]
PICKLE_FORMAT: Format = (
    lambda model, path: Path(path).write_bytes(pickle.dumps(model)),
    lambda api, path: pickle.loads(Path(path).read_bytes()),
)
FORMATS: dict[str, list[Format]] = {
    "hornbeam": [(hb.Model.save, lambda api, path: api.load(path))],
    "xgboost": [
        PICKLE_FORMAT,
        (
            lambda model, path: model.save_model(path),
            lambda api, path: api.Booster(model_file=path),
        ),
    ],
}


def measure_import_seconds(module: str) -> float:
    """Time the import in a new process that has already imported NumPy."""
    code = f"import numpy; from time import time; t = time(); import {module}; print(time() - t)"
    outputs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(IMPORT_REPEATS)]
    return min(map(float, outputs))


def measure_save_and_load(
    library: Library, table: tables.Table, settings: Settings, path: str
) -> list[float]:
    """Loading includes one prediction, since some libraries defer work until then."""
    library.import_api()
    model = library.fit(table, settings)

    def time_format(save_model: Any, load_model: Any) -> tuple[float, float]:
        def load_and_predict() -> None:
            loaded_model = load_model(library.api, path)
            library.make_predictor(loaded_model, table, settings).predict_batch(table.X_test[:1])

        save_seconds = measure_median_seconds(lambda: save_model(model, path))
        return save_seconds, measure_median_seconds(load_and_predict)

    times = [time_format(*functions) for functions in FORMATS.get(library.name, [PICKLE_FORMAT])]
    return list(map(min, zip(*times, strict=True)))


def measure_jobs() -> dict[str, report.Timings]:
    jobs = {"Import": {module: measure_import_seconds(module) for module in MODULES}}
    table = tables.load_table(TABLE_NAME)
    table.X = table.X.copy()
    table.X.setflags(write=False)  # hessboost reads a read-only array without copying it.
    with tempfile.TemporaryDirectory() as directory:
        for learner in "level_wise", "symmetric", "forest":
            settings = make_settings(learner, 100, len(os.sched_getaffinity(0)))
            for library in LIBRARIES:
                if library.supports(table, settings):
                    times = measure_save_and_load(library, table, settings, f"{directory}/m.ubj")
                    for operation, seconds in zip(["Save", "Load"], times, strict=True):
                        jobs.setdefault(f"{operation} {learner}", {})[library.name] = seconds
    return jobs


if __name__ == "__main__":
    print(report.format_jobs(measure_jobs()))
