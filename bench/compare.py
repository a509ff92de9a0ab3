"""Compares the speed, loss and memory of Hornbeam and its peers. See docs/benchmark.md."""

import argparse
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import report
import tables
from boosters import BOOSTERS, GROWTHS, VARIANTS
from forests import FORESTS
from library import Library, Settings
from report import HORNBEAM_NAME, Comparison, Result, Timings
from runner import Runner

LIBRARIES = BOOSTERS + FORESTS
BOOSTING_TABLES = [
    *(
        f"{shape}-{task}"
        for shape in ("1Mx28", "20kx28", "50kx500")
        for task in ("binary", "regression")
    ),
    "200kx54-7class",
    "1Mx30-text",
    "20kx30-text",
    "200kx50000-ones",
    "200kx50000-words",
]
#: The synthetic tables that each learner runs on when the command names none.
DEFAULT_TABLES = {
    **dict.fromkeys(GROWTHS, BOOSTING_TABLES),
    "level_wise": [*BOOSTING_TABLES, *(f"200kx28-{name}" for name in tables.OBJECTIVES)],
    "forest": [
        "100kx28-binary",
        "5kx50-binary",
        "20kx1000-binary",
        "20kx28-regression",
        "20kx54-7class",
    ],
    "extra_trees": ["20kx28-binary", "20kx28-regression"],
    "oblique_forest": ["20kx28-binary", "5kx50-binary"],
    "tree": ["100kx28-binary", "100kx28-regression", "5kx50-binary", "20kx54-7class"],
    "adaboost": ["20kx28-binary", "20kx28-regression"],
}
#: The maximum depth and leaf count of boosted trees.
TREE_SIZES = {"level_wise": (8, None), "leaf_wise": (None, 255), "symmetric": (6, None)}
#: A peer that is this much slower than the fastest peer in its first run is not run again.
MAX_COMPETITIVE_RATIO = 1.3
#: Shorter fits are noisier, so they are repeated three times as often.
SHORT_FIT_SECONDS = 0.5
DEFAULT_SIMD = os.environ.get("HORNBEAM_SIMD", "")


def make_settings(
    learner: str, tree_count: int, thread_count: int, variant: str | None = None
) -> Settings:
    max_depth, max_leaves = TREE_SIZES.get(learner, (None, None))
    return Settings(learner, max_depth, max_leaves, tree_count, thread_count, variant)


def select_competitive_libraries(timings: Timings) -> list[str]:
    max_seconds = MAX_COMPETITIVE_RATIO * timings[report.find_fastest_peer(timings)]
    return [name for name in timings if name == HORNBEAM_NAME or timings[name] < max_seconds]


def measure_training(runners: dict[str, Runner], repeat_count: int) -> Comparison:
    comparison = {}
    for name, runner in runners.items():
        seconds, megabytes = runner.call("fit")
        comparison[name] = Result(megabytes=megabytes, seconds={"fit": [seconds]})
    timings = report.get_timings(comparison, "fit")
    names = select_competitive_libraries(timings)
    if max(timings[name] for name in names) < SHORT_FIT_SECONDS:
        repeat_count *= 3
    for _ in range(repeat_count - 1):
        for name in names:
            comparison[name].add_sample("fit", runners[name].call("fit")[0])
    return comparison


def measure_prediction(
    runners: dict[str, Runner], repeat_count: int, comparison: Comparison
) -> None:
    """Add prediction times to `comparison`. A runner also hosts the inference-only peers."""
    runners_by_predictor = {}
    for runner in runners.values():
        for name, loss in runner.call("prepare_predictors").items():
            comparison.setdefault(name, Result()).loss = loss
            runners_by_predictor[name] = runner
    for _ in range(repeat_count):
        for name, runner in runners_by_predictor.items():
            for operation, seconds in runner.call("time_prediction", name).items():
                comparison[name].add_sample(operation, seconds)
        runners_by_predictor = {
            name: runners_by_predictor[name]
            for operation in report.PREDICTION_OPERATIONS
            for name in select_competitive_libraries(report.get_timings(comparison, operation))
            if name in runners_by_predictor
        }


@contextmanager
def run_busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run_comparison(
    table_file: Path,
    settings: Settings,
    libraries: list[Library],
    repeat_count: int,
    *,
    should_predict: bool,
    has_busy_process: bool = False,
) -> Comparison:
    with ExitStack() as stack:
        runners = {
            library.name: stack.enter_context(Runner(library, table_file, settings))
            for library in libraries
        }
        if has_busy_process:
            stack.enter_context(run_busy_process())
        comparison = measure_training(runners, repeat_count)
        if should_predict:
            measure_prediction(runners, repeat_count, comparison)
        else:
            for name, runner in runners.items():
                comparison[name].loss = runner.call("compute_test_loss")
    return comparison


def parse_arguments(command_line: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    peers = [library.name for library in LIBRARIES if library.name != HORNBEAM_NAME]
    parser.add_argument(
        "--tables",
        nargs="*",
        help="synthetic tables, named as in tables.py; the default depends on the learner",
    )
    parser.add_argument(
        "--parquet", type=Path, help="a directory of tables, each with a column named target"
    )
    parser.add_argument(
        "--learners", nargs="+", choices=DEFAULT_TABLES, default=list(DEFAULT_TABLES)
    )
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument(
        "--with",
        dest="variants",
        nargs="+",
        choices=["nothing", *VARIANTS],
        default=["nothing"],
        help="run boosting once with each of these",
    )
    parser.add_argument("--fit-only", action="store_true", help="do not time prediction")
    parser.add_argument("--busy", action="store_true", help="keep another process on the CPU")
    parser.add_argument(
        "--simd", default=DEFAULT_SIMD, help="the widest instruction set that Hornbeam may use"
    )
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args(command_line)


def group_learners_by_table(arguments: argparse.Namespace) -> dict[str, list[str]]:
    requested_tables = list(arguments.tables or [])
    if arguments.parquet:
        requested_tables += map(str, sorted(arguments.parquet.glob("*.parquet")))
    has_requested_tables = requested_tables or arguments.parquet
    learners_by_table: dict[str, list[str]] = {}
    for learner in arguments.learners:
        for source in requested_tables if has_requested_tables else DEFAULT_TABLES[learner]:
            learners_by_table.setdefault(source, []).append(learner)
    return learners_by_table


def run_comparisons(arguments: argparse.Namespace) -> dict[tuple[str, str], Comparison]:
    """Return a comparison for each pair of table and learner that some peer supports."""
    os.environ["HORNBEAM_SIMD"] = arguments.simd
    comparisons = {}
    with tempfile.TemporaryDirectory() as directory:
        table_file = Path(directory, "table.pickle")
        for source, learners in group_learners_by_table(arguments).items():
            table = tables.load_table(source)
            table_file.write_bytes(pickle.dumps(table))
            for learner, variant_name in itertools.product(learners, arguments.variants):
                variant = None if variant_name == "nothing" else variant_name
                settings = make_settings(learner, arguments.trees, arguments.threads, variant)
                libraries = [
                    library
                    for library in LIBRARIES
                    if library.supports(table, settings)
                    and library.name in (HORNBEAM_NAME, *arguments.peers)
                ]
                if len(libraries) < 2:
                    continue
                title = Path(source).stem + (f" with {variant}" if variant else "")
                comparison = comparisons[title, learner] = run_comparison(
                    table_file,
                    settings,
                    libraries,
                    arguments.repeats,
                    should_predict=not arguments.fit_only,
                    has_busy_process=arguments.busy,
                )
                print(f"{title}, {learner}\n\n{report.format_details(comparison)}\n", flush=True)
    return comparisons


if __name__ == "__main__":
    print(report.format_summary(run_comparisons(parse_arguments(sys.argv[1:]))))
