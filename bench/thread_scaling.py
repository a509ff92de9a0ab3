"""Times training, prediction and SHAP at 1, 2, 4, 8 and all threads, beside the installed peers."""

import argparse
import os
import pickle
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import tables
from boosters import GROWTHS, make_onedal_predictor
from compare import LIBRARIES, make_settings, select_competitive_libraries
from library import HornbeamLibrary, Library, Predict, Settings
from report import HORNBEAM_NAME, format_number, format_table
from runner import Runner
from tables import Table

PEERS = ("hessboost", "bonsai", "xgboost", "lightgbm", "oneDAL")
# A measurement is repeated until it reaches MAX_REPEATS or has used its time budget. Hornbeam and
# the fastest peers have the larger budget at the largest thread count, since they set the ratio.
MAX_REPEATS = 7
BUDGET_SECONDS = 0.5
COMPETITIVE_BUDGET_SECONDS = 3.0
BATCH_ROWS, SMALL_BATCH_ROWS, SHAP_ROWS = 200_000, 1000, 10_000


@dataclass(frozen=True)
class Workload:
    """What to measure on one table. The peers always run at the largest thread count."""

    learners: tuple[str, ...]
    times_inference: bool = False
    extra_peer_threads: tuple[int, ...] = ()
    max_threads_only: bool = False


WORKLOADS = {
    "1Mx28-binary": Workload(GROWTHS, times_inference=True),
    "100kx28-binary": Workload(
        ("defaults", "forest", "extra_trees", "tree", "adaboost"), times_inference=True
    ),
    "1kx28-binary": Workload((*GROWTHS, "defaults", "forest"), extra_peer_threads=(1,)),
    "20kx28-binary": Workload(
        (*GROWTHS, "defaults", "forest", "oblique_forest"), extra_peer_threads=(4,)
    ),
    "100kx500-binary": Workload(GROWTHS),
    "10Mx28-binary": Workload(GROWTHS, max_threads_only=True),
}


class HornbeamDefaults(HornbeamLibrary):
    learners = ("defaults",)

    def fit(self, table: Table, settings: Settings) -> Any:
        estimator = self.api.GradientBoostingClassifier(n_jobs=settings.thread_count, verbose=False)
        return estimator.fit(table.X, table.y).model_


class Configuration(NamedTuple):
    library_name: str
    thread_count: int


Timers = dict[Configuration, Callable[[], float]]
Timings = dict[Configuration, list[float]]


def make_predict_function(
    library: Library, model: Any, table: Table, settings: Settings
) -> Predict:
    return library.make_predictor(model, table, settings).predict_batch


def make_onedal_function(library: Library, model: Any, table: Table, settings: Settings) -> Predict:
    return make_onedal_predictor(model, table, settings).predict_batch


def make_shap_function(library: Library, model: Any, table: Table, settings: Settings) -> Predict:
    return {
        HORNBEAM_NAME: lambda X: model.shap_values(X, n_jobs=settings.thread_count),
        "hessboost": lambda X: model.predict(X, pred_contribs=True),
        "bonsai": lambda X: model.pred_contribs(X),
        "xgboost": lambda X: model.predict(library.api.DMatrix(X), pred_contribs=True),
        "lightgbm": lambda X: model.predict(
            X, pred_contrib=True, num_threads=settings.thread_count
        ),
    }[library.name]


def select_libraries(peer_names: list[str]) -> list[Library]:
    libraries: list[Library] = [HornbeamDefaults()]
    for library in LIBRARIES:
        if library.name not in (HORNBEAM_NAME, *peer_names):
            continue
        if find_spec(library.module.partition(".")[0]):
            libraries.append(library)
        else:
            print(f"Skipping {library.name}: {library.module} is not installed.", file=sys.stderr)
    return libraries


def collect_timings(timers: Timers) -> Timings:
    """Interleaves the repeats, so that a change in the machine's load affects every timer."""
    timings: Timings = defaultdict(list)
    remaining_seconds = dict.fromkeys(timers, BUDGET_SECONDS)
    max_threads = max(key.thread_count for key in timers)
    for repeat in range(MAX_REPEATS):
        for key, timer in timers.items():
            if remaining_seconds[key] > 0:
                start = time.perf_counter()
                timings[key].append(timer())
                remaining_seconds[key] -= time.perf_counter() - start
        if repeat == 0:
            first_seconds = {
                name: seconds[0] for (name, n), seconds in timings.items() if n == max_threads
            }
            has_peers = len(first_seconds) > 1
            for name in select_competitive_libraries(first_seconds) if has_peers else first_seconds:
                key = Configuration(name, max_threads)
                remaining_seconds[key] += COMPETITIVE_BUDGET_SECONDS - BUDGET_SECONDS
    return timings


def format_timings(timings: Timings, thread_counts: list[int]) -> list[str]:
    """Return Hornbeam's times and speed-up, then the fastest peer at its best thread count."""
    seconds = {key: median(samples) for key, samples in timings.items()}
    hornbeam_seconds = [seconds.get(Configuration(HORNBEAM_NAME, n)) for n in thread_counts]
    baseline, parallel = (
        hornbeam_seconds[0],
        seconds[Configuration(HORNBEAM_NAME, thread_counts[-1])],
    )
    cells = [format_number(1e3 * value) if value else "" for value in hornbeam_seconds]
    cells.append(f"{baseline / parallel:.1f}" if baseline else "")
    peers = [key for key in seconds if key.library_name != HORNBEAM_NAME]
    if not peers:
        return [*cells, "", ""]
    fastest = min(peers, key=seconds.__getitem__)
    peer_cell = f"{fastest.library_name} {format_number(1e3 * seconds[fastest])}"
    if fastest.thread_count != thread_counts[-1]:
        peer_cell += f" on {fastest.thread_count}"
    return [*cells, peer_cell, f"**{seconds[fastest] / parallel:.2f}**"]


class ScalingBenchmark(ExitStack):
    """Keeps one process for each library and thread count, since some thread pools are global."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__()
        self.arguments = arguments
        self.libraries = select_libraries(arguments.peers)
        self.table_file = Path(self.enter_context(tempfile.TemporaryDirectory()), "table.pickle")
        self.runners: dict[Configuration, Runner] = {}
        self.loaded_tables: dict[Configuration, str] = {}

    def list_thread_counts(self, library: Library, workload: Workload) -> list[int]:
        thread_counts = self.arguments.threads
        if library.name == HORNBEAM_NAME and not workload.max_threads_only:
            return thread_counts
        extra_counts = (*workload.extra_peer_threads, *self.arguments.peer_threads)
        return [n for n in thread_counts if n == thread_counts[-1] or n in extra_counts]

    def prepare_runner(self, library: Library, settings: Settings, table_name: str) -> None:
        key = Configuration(library.name, settings.thread_count)
        if key not in self.runners:
            self.runners[key] = self.enter_context(Runner(library, self.table_file, settings))
        elif self.loaded_tables[key] != table_name:
            self.runners[key].call("load_table", self.table_file)
        self.loaded_tables[key] = table_name
        self.runners[key].call("load_library", library, settings)

    def prepare_runners(
        self, table_name: str, learner: str, workload: Workload
    ) -> dict[Configuration, Runner]:
        jobs = [
            (library, make_settings(learner, self.arguments.trees, thread_count))
            for library in self.libraries
            if learner in library.learners
            for thread_count in self.list_thread_counts(library, workload)
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda job: self.prepare_runner(*job, table_name), jobs))
        keys = [Configuration(library.name, settings.thread_count) for library, settings in jobs]
        return {key: self.runners[key] for key in keys}

    def list_inference_jobs(
        self, learner: str, runners: dict[Configuration, Runner]
    ) -> Iterator[tuple[str, Timers]]:
        def make_timers(make_function: Callable[..., Predict], row_count: int) -> Timers:
            return {
                key: partial(runner.call, "time_inference", make_function, row_count)
                for key, runner in runners.items()
            }

        def make_prediction_timers(row_count: int) -> Timers:
            timers = make_timers(make_predict_function, row_count)
            if any(library.name == "oneDAL" for library in self.libraries):
                for key, timer in make_timers(make_onedal_function, row_count).items():
                    if key.library_name == "xgboost":
                        timers[key._replace(library_name="oneDAL")] = timer
            return timers

        if learner in (*GROWTHS, "defaults", "forest"):
            yield f"predict {BATCH_ROWS:,}", make_prediction_timers(BATCH_ROWS)
        if learner == "level_wise":
            yield f"predict {SMALL_BATCH_ROWS:,}", make_prediction_timers(SMALL_BATCH_ROWS)
            yield f"SHAP {SHAP_ROWS:,}", make_timers(make_shap_function, SHAP_ROWS)

    def measure_job(self, labels: list[str], timers: Timers) -> list[str]:
        """Logs every sample to stderr, and returns the job's row of the summary."""
        timings = collect_timings(timers)
        for (name, thread_count), samples in timings.items():
            print(
                *labels,
                name,
                thread_count,
                *(f"{sample:.4g}" for sample in samples),
                file=sys.stderr,
            )
        return [*labels, *format_timings(timings, self.arguments.threads)]

    def compare_losses(self, runners: dict[Configuration, Runner]) -> str:
        """Return Hornbeam's test loss relative to the median of the peers'."""
        losses = {
            name: runner.call("compute_test_loss")
            for (name, thread_count), runner in runners.items()
            if thread_count == self.arguments.threads[-1]
        }
        print("test loss", losses, file=sys.stderr)
        hornbeam_loss = losses.pop(HORNBEAM_NAME)
        return f"{hornbeam_loss / median(losses.values()) - 1:+.1%}" if losses else ""

    def measure_table(self, table_name: str) -> Iterator[list[str]]:
        workload = WORKLOADS.get(table_name, Workload(GROWTHS, times_inference=True))
        self.table_file.write_bytes(pickle.dumps(tables.load_table(table_name)))
        for learner in self.arguments.learners or workload.learners:
            runners = self.prepare_runners(table_name, learner, workload)
            timers = {key: partial(time_fit, runner) for key, runner in runners.items()}
            row = self.measure_job([table_name, learner, "fit"], timers)
            yield [*row, self.compare_losses(runners)]
            if workload.times_inference:
                for job_name, timers in self.list_inference_jobs(learner, runners):
                    yield [*self.measure_job([table_name, learner, job_name], timers), ""]


def time_fit(runner: Runner) -> float:
    return runner.call("fit")[0]


def parse_arguments() -> argparse.Namespace:
    cpu_count = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tables", nargs="+", default=list(WORKLOADS), help="arrays, named as in tables.py"
    )
    parser.add_argument(
        "--learners",
        nargs="+",
        choices=sorted({name for workload in WORKLOADS.values() for name in workload.learners}),
        help="replaces each table's default learners",
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--threads",
        nargs="+",
        type=int,
        default=[*(n for n in (1, 2, 4, 8) if n < cpu_count), cpu_count],
    )
    parser.add_argument(
        "--peer-threads",
        nargs="+",
        type=int,
        default=[],
        help="those of --threads at which the peers run, besides the largest",
    )
    parser.add_argument("--trees", type=int, default=100)
    arguments = parser.parse_args()
    arguments.threads = sorted(set(arguments.threads))
    return arguments


def main() -> None:
    arguments = parse_arguments()
    time_columns = [f"{thread_count}, ms" for thread_count in arguments.threads]
    comparison_columns = ["Speed-up", "Fastest peer, ms", "Ratio", "Loss"]
    print(format_table(["Table", "Learner", "Job", *time_columns, *comparison_columns], []))
    with ScalingBenchmark(arguments) as benchmark:
        for table_name in arguments.tables:
            for row in benchmark.measure_table(table_name):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
