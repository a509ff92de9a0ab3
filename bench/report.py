"""Benchmark results, and their formatting as Markdown tables."""

from dataclasses import dataclass, field
from statistics import geometric_mean, median

HORNBEAM_NAME = "hornbeam"
#: The factor from seconds to the printed unit, for each timed operation.
UNIT_FACTORS = {"fit": 1.0, "batch": 1e3, "thousand_rows": 1e6, "ten_rows": 1e6, "one_row": 1e6}
PREDICTION_OPERATIONS = ("batch", "thousand_rows", "ten_rows", "one_row")


@dataclass
class Result:
    """The measurements of one library. `seconds` holds the samples of each timed operation."""

    loss: float | None = None
    megabytes: float | None = None
    seconds: dict[str, list[float]] = field(default_factory=dict)

    def add_sample(self, operation: str, seconds: float) -> None:
        self.seconds.setdefault(operation, []).append(seconds)


#: The result of each library on one table with one learner.
Comparison = dict[str, Result]
#: The seconds that each library takes for one job.
Timings = dict[str, float]


def format_number(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def get_timings(comparison: Comparison, operation: str) -> Timings:
    """Return the median time of each library that ran `operation`."""
    return {
        name: median(result.seconds[operation])
        for name, result in comparison.items()
        if operation in result.seconds
    }


def find_fastest_peer(timings: Timings) -> str:
    return min((name for name in timings if name != HORNBEAM_NAME), key=timings.__getitem__)


def compute_ratio(timings: Timings) -> float:
    """Return the fastest peer's time divided by Hornbeam's."""
    return timings[find_fastest_peer(timings)] / timings[HORNBEAM_NAME]


def compute_worst_ratio(comparison: Comparison) -> float:
    all_timings = (get_timings(comparison, operation) for operation in ("fit", "batch"))
    return min(compute_ratio(timings) for timings in all_timings if timings)


def format_fastest_peer(timings: Timings, unit_factor: float) -> list[str]:
    """Return three table cells: Hornbeam's time, the fastest peer with its time, and the ratio."""
    if not timings:
        return [""] * 3
    peer = find_fastest_peer(timings)
    return [
        format_number(unit_factor * timings[HORNBEAM_NAME]),
        f"{peer} {format_number(unit_factor * timings[peer])}",
        f"**{format_number(compute_ratio(timings))}**",
    ]


def format_jobs(timings_by_job: dict[str, Timings]) -> str:
    rows = [[job, *format_fastest_peer(timings, 1e3)] for job, timings in timings_by_job.items()]
    return format_table(["Job", "Hornbeam, ms", "Fastest peer, ms", "Ratio"], rows)


def format_details(comparison: Comparison) -> str:
    """Return a table with one row for each library."""
    rows = [
        [
            name,
            *(
                format_number(factor * median(samples)) if samples else ""
                for operation, factor in UNIT_FACTORS.items()
                for samples in [result.seconds.get(operation)]
            ),
            f"{result.loss:.4f}",
            "" if result.megabytes is None else f"{result.megabytes:.0f}",
        ]
        for name, result in comparison.items()
    ]
    time_columns = ["Fit, s", "Batch, ms", "1,000 rows, µs", "10 rows, µs", "Row, µs"]
    return format_table(["Library", *time_columns, "Loss", "Peak MB"], rows)


def _format_comparison(comparison: Comparison) -> list[str]:
    hornbeam = comparison[HORNBEAM_NAME]
    fit_timings, batch_timings, *small_batch_timings = (
        get_timings(comparison, operation) for operation in UNIT_FACTORS
    )
    peers = [comparison[name] for name in fit_timings if name != HORNBEAM_NAME]
    return [
        *format_fastest_peer(fit_timings, UNIT_FACTORS["fit"]),
        f"{hornbeam.loss / median(peer.loss for peer in peers) - 1:+.1%}",
        f"{hornbeam.megabytes:.0f} / {min(peer.megabytes for peer in peers):.0f}",
        *format_fastest_peer(batch_timings, UNIT_FACTORS["batch"]),
        *(format_number(compute_ratio(times)) if times else "" for times in small_batch_timings),
    ]


def format_summary(comparisons: dict[tuple[str, str], Comparison]) -> str:
    """Return a table with one row for each comparison, and the geometric means of the ratios."""

    def format_mean_ratio(operation: str) -> str:
        all_timings = (get_timings(comparison, operation) for comparison in comparisons.values())
        ratios = [compute_ratio(timings) for timings in all_timings if timings]
        return format_number(geometric_mean(ratios)) if ratios else ""

    fit_mean, *prediction_means = map(format_mean_ratio, UNIT_FACTORS)
    rows = [[*key, *_format_comparison(comparison)] for key, comparison in comparisons.items()]
    rows.append(["Geometric mean", "", "", "", fit_mean, "", "", "", "", *prediction_means])
    header = ["Table", "Learner", "Fit, s", "Fastest peer", "Ratio", "Loss", "MB"]
    if prediction_means[0]:
        header += ["Batch, ms", "Fastest peer", "Ratio", "1,000", "10", "1"]
    return format_table(header, [row[: len(header)] for row in rows])
