"""Renders docs/benchmark.md and the README's chart from bench/results.json."""

import json
from pathlib import Path
from string import Template
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import report
from report import Comparison, Result

BENCH_DIRECTORY = Path(__file__).parent
RESULTS_PATH = BENCH_DIRECTORY / "results.json"
TEMPLATE_PATH = BENCH_DIRECTORY / "page_template.txt"
PAGE_PATH = BENCH_DIRECTORY.parent / "docs/benchmark.md"
CHART_PATH = BENCH_DIRECTORY.parent / "docs/images/speed.png"
CHART_ROWS = {
    "Boosting, level-wise, 1M rows": ("1Mx28-binary", "level_wise"),
    "Boosting, leaf-wise, 1M rows": ("1Mx28-binary", "leaf_wise"),
    "Boosting, symmetric, 1M rows": ("1Mx28-binary", "symmetric"),
    "Boosting, level-wise, 20k rows": ("20kx28-binary", "level_wise"),
    "Random forest, 100k rows": ("100kx28-binary", "forest"),
    "Exact tree, 100k rows": ("100kx28-binary", "tree"),
}
#: The page lists every fit and batch whose ratio is lower.
MIN_EXPECTED_RATIO = 2


def read_comparisons(results: dict[str, Any], *sections: str) -> dict[tuple[str, str], Comparison]:
    return {
        (entry["table"], entry["learner"]): {
            name: Result(**fields) for name, fields in entry["libraries"].items()
        }
        for section in sections or results["comparisons"]
        for entry in results["comparisons"][section]
    }


def format_low_ratios(results: dict[str, Any]) -> str:
    ratios = {
        f"{operation} of `{table_name}`, {learner}": report.compute_ratio(timings)
        for (table_name, learner), comparison in read_comparisons(results).items()
        for operation in ("fit", "batch")
        if (timings := report.get_timings(comparison, operation))
    }
    return "; ".join(
        f"{label} ({report.format_number(ratios[label])})"
        for label in sorted(ratios, key=ratios.__getitem__)
        if ratios[label] < MIN_EXPECTED_RATIO
    )


def render_page(results: dict[str, Any]) -> str:
    environment = results["environment"]
    return Template(TEMPLATE_PATH.read_text("utf-8")).substitute(
        environment,
        peers=", ".join(f"{name} {version}" for name, version in environment["peers"].items()),
        low_ratios=format_low_ratios(results) or "none",
        **{
            section: report.format_summary(read_comparisons(results, section))
            for section in results["comparisons"]
        },
        **{section: report.format_jobs(jobs) for section, jobs in results["jobs"].items()},
    )


def draw_chart(results: dict[str, Any]) -> None:
    comparisons = read_comparisons(results)
    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    positions = np.arange(len(CHART_ROWS))
    for operation, label, color, offset in [
        ("fit", "Fit", "#2f6b4f", -0.2),
        ("batch", "Predict 200k rows", "#9cc5a1", 0.2),
    ]:
        ratios = [
            report.compute_ratio(report.get_timings(comparisons[key], operation))
            for key in CHART_ROWS.values()
        ]
        bars = axes.barh(positions + offset, ratios, 0.38, label=label, color=color)
        axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(positions, list(CHART_ROWS))
    thread_count = results["environment"]["thread_count"]
    axes.set_xlabel(f"Speed relative to the fastest peer, on {thread_count} cores")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(CHART_PATH, dpi=110)


def main() -> None:
    results = json.loads(RESULTS_PATH.read_text("utf-8"))
    PAGE_PATH.write_text(render_page(results), "utf-8")
    draw_chart(results)


if __name__ == "__main__":
    main()
