"""Runs the published benchmark, writes bench/results.json, and renders docs/benchmark.md."""

import json
import os
import platform
import re
import shlex
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from datetime import date
from importlib import import_module, metadata
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import compare
import render

import hornbeam as hb

FAST_BOOSTERS = "--peers hessboost bonsai"
#: The arguments of compare.py for each table of the page.
COMPARISON_SECTIONS = {
    "boosting": [
        "--tables 1Mx28-binary 20kx28-binary --learners level_wise leaf_wise symmetric",
        f"--tables 50kx500-binary --learners level_wise {FAST_BOOSTERS}",
        "--tables 100kx3-regression 20kx30-text --learners level_wise",
        "--tables 20kx54-7class --learners symmetric",
        "--tables 20kx20000-words --learners level_wise --peers xgboost",
    ],
    "losses": [
        "--tables 200kx28-quantile 200kx28-poisson 200kx28-4targets 200kx28-cox 200kx28-ranking "
        f"--learners level_wise --fit-only {FAST_BOOSTERS}"
    ],
    "forests": [
        "--tables 100kx28-binary --learners forest --peers oneDAL",
        "--tables 100kx28-binary --learners tree",
    ],
}
#: For each table of single jobs, the module whose `measure_jobs` runs them, and its arguments.
JOB_SECTIONS: dict[str, tuple[str, list[Any]]] = {
    "explanations": (
        "explain",
        [
            [
                "SHAP, depth 8, 10k rows",
                "SHAP, depth 8, one row",
                "SHAP, symmetric depth 6, 10k rows",
                "SHAP interactions, depth 8, 1k rows",
                "SHAP with a background of 100, depth 8, 1k rows",
                "Permutation importance, boosting, 10k rows",
                "Partial dependence by rows, boosting, one column",
                "Partial dependence by covers, boosting, one column",
            ]
        ],
    ),
    "imports": ("imports", [["20kx28-binary"], ["xgboost", "lightgbm", "sklearn-forest"]]),
    "serialization": ("serialization", []),
}
PEER_DISTRIBUTIONS = [
    "hessboost",
    "bonsai-gbt",
    "xgboost",
    "lightgbm",
    "catboost",
    "pylignum",
    "scikit-learn",
    "scikit-learn-intelex",
    "ydf",
    "shap",
    "woodelf-explainer",
]


def describe_environment() -> dict[str, Any]:
    cpu_name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": date.today().isoformat(),
        "cpu": cpu_name[1] if cpu_name else platform.machine(),
        "thread_count": len(os.sched_getaffinity(0)),
        "simd": hb.build_info()["simd"],
        "compiler": hb.build_info()["compiler"],
        "python": platform.python_version(),
        "peers": {name: metadata.version(name) for name in PEER_DISTRIBUTIONS},
    }


def measure_comparisons(command_lines: list[str]) -> list[dict[str, Any]]:
    return [
        {
            "table": table_name,
            "learner": learner,
            "libraries": {name: asdict(result) for name, result in comparison.items()},
        }
        for command_line in command_lines
        for (table_name, learner), comparison in compare.run_comparisons(
            compare.parse_arguments(shlex.split(command_line))
        ).items()
    ]


def measure_jobs(module_name: str, arguments: list[Any]) -> Any:
    return import_module(module_name).measure_jobs(*arguments)


def main() -> None:
    start_time = time.monotonic()
    results: dict[str, Any] = {"environment": describe_environment(), "comparisons": {}, "jobs": {}}
    for section, (module_name, arguments) in JOB_SECTIONS.items():
        # A separate process keeps one section's thread pools and heap out of the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results["jobs"][section] = process.submit(measure_jobs, module_name, arguments).result()
    for section, command_lines in COMPARISON_SECTIONS.items():
        results["comparisons"][section] = measure_comparisons(command_lines)
    results["environment"]["minutes"] = round((time.monotonic() - start_time) / 60)
    # Five significant digits are finer than the noise, and keep the file short.
    results = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    render.RESULTS_PATH.write_text(json.dumps(results) + "\n")
    render.main()


if __name__ == "__main__":
    main()
