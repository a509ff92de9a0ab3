"""Runs one library in a separate process, so that libraries share no thread pool or heap."""

import gc
import os
import pickle
import re
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from library import Library, Predict, Predictor, Settings
from tables import Table

# Each small call gets different rows, because the branch predictor would learn repeated ones.
MAX_CALL_COUNT = 200
MAX_SLICED_ROWS = 10_000
MIN_MEASUREMENT_SECONDS = 0.1
# Some libraries' threads spin for 0.2 s after their work is done.
IDLE_TIMEOUT_SECONDS = 0.3
IDLE_POLL_SECONDS = 0.01


def _read_memory_megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6


def measure_median_seconds(function: Callable[[], Any]) -> float:
    """Repeat `function` for MIN_MEASUREMENT_SECONDS, and return its median duration."""
    times: list[float] = []
    while sum(times) < MIN_MEASUREMENT_SECONDS:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _wait_until_idle() -> None:
    """Wait until this process's threads stop spinning, which would slow the next measurement."""
    deadline = time.perf_counter() + IDLE_TIMEOUT_SECONDS
    while time.perf_counter() < deadline:
        start = time.process_time()
        time.sleep(IDLE_POLL_SECONDS)
        if time.process_time() - start < IDLE_POLL_SECONDS / 10:
            return


class _Worker:
    def __init__(self, library: Library, table_file: Path, settings: Settings) -> None:
        # For the libraries that predict on their default thread pool.
        os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(settings.thread_count)
        self.load_library(library, settings)
        self.load_table(table_file)

    def load_library(self, library: Library, settings: Settings) -> None:
        self.library = library
        self.library.import_api()
        self.settings = settings

    def load_table(self, table_file: Path) -> None:
        self.table: Table = pickle.loads(table_file.read_bytes())
        self.table.X, self.table.X_test = self.table.X.copy(), self.table.X_test.copy()
        if self.table.container == "array":
            for X in self.table.X, self.table.X_test:
                X.setflags(write=False)  # hessboost reads a read-only array without copying it.
        self.model: Any = None
        self.predictors: dict[str, Predictor] = {}

    def fit(self) -> tuple[float, float]:
        """Return the seconds taken, and the increase in peak memory in megabytes."""
        self.model = None
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident memory.
        initial_megabytes = _read_memory_megabytes("VmRSS")
        start = time.perf_counter()
        self.model = self.library.fit(self.table, self.settings)
        return time.perf_counter() - start, _read_memory_megabytes("VmHWM") - initial_megabytes

    def compute_test_loss(self) -> float:
        predictor = self.library.make_predictor(self.model, self.table, self.settings)
        return self.table.compute_loss(predictor.predict_batch(self.table.X_test))

    def prepare_predictors(self) -> dict[str, float]:
        """Warm up each predictor of the model, and return their test losses."""
        arguments = self.model, self.table, self.settings
        self.predictors = {self.library.name: self.library.make_predictor(*arguments)}
        supports_conversion = not self.table.objective and self.settings.variant in (
            None,
            "vector_leaves",
        )
        if self.table.container == "array" and supports_conversion:
            self.predictors.update(self.library.make_converted_predictors(*arguments))
        X = self.table.X_test
        return {
            name: self.table.compute_loss(predictor.predict_batch(X))
            for name, predictor in self.predictors.items()
        }

    def time_with_model(self, function: Callable[[Any], Any]) -> float:
        return measure_median_seconds(lambda: function(self.model))

    def time_inference(self, make_function: Callable[..., Predict], row_count: int) -> float:
        """Time the result of `make_function` on the first `row_count` test rows."""
        function = make_function(self.library, self.model, self.table, self.settings)
        X = self.table.X_test[:row_count]
        return measure_median_seconds(lambda: function(X))

    def time_prediction(self, name: str) -> dict[str, float]:
        """Return the seconds per call with all test rows, and with 1,000 rows, 10 rows and one."""
        predictor, X = self.predictors[name], self.table.X_test

        def make_batches(size: int) -> list[Any]:
            batch_count = max(1, min(X.shape[0] // size, MAX_CALL_COUNT, MAX_SLICED_ROWS // size))
            return [X[i * size : (i + 1) * size] for i in range(batch_count)]

        def time_per_call(predict: Predict, batches: list[Any]) -> float:
            return measure_median_seconds(lambda: deque(map(predict, batches), 0)) / len(batches)

        rows = make_batches(1)
        if predictor.predict_row:
            rows = [
                row.to_dict("records")[0] if self.table.container == "frame" else row[0]
                for row in rows
            ]
        return {
            "batch": time_per_call(predictor.predict_batch, [X]),
            "thousand_rows": time_per_call(predictor.predict_batch, make_batches(1000)),
            "ten_rows": time_per_call(predictor.predict_batch, make_batches(10)),
            "one_row": time_per_call(predictor.predict_row or predictor.predict_batch, rows),
        }


_worker: _Worker


def _initialize_worker(*arguments: Any) -> None:
    global _worker
    _worker = _Worker(*arguments)


def _call_worker(method: str, *arguments: Any) -> Any:
    result = getattr(_worker, method)(*arguments)
    _wait_until_idle()
    return result


class Runner(ProcessPoolExecutor):
    def __init__(self, library: Library, table_file: Path, settings: Settings) -> None:
        super().__init__(1, get_context("spawn"))
        self.submit(_initialize_worker, library, table_file, settings).result()

    def call(self, method: str, *arguments: Any) -> Any:
        return self.submit(_call_worker, method, *arguments).result()
