"""Times gradient-based sampling until it reaches the fastest peer's loss without sampling."""

import argparse
import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import compare
import report
import tables
from boosters import BOOSTERS, GROWTHS, Hornbeam
from library import Settings

MAX_TREE_FACTOR = 2


def count_rounds_to_loss(loss: float, table: tables.Table, settings: Settings) -> int:
    hornbeam = Hornbeam()
    hornbeam.import_api()
    extended_settings = replace(settings, sampled_tree_count=MAX_TREE_FACTOR * settings.tree_count)
    estimator = hornbeam.make_estimator(table, extended_settings).fit(table.X, table.y)
    staged = estimator.staged_predict_proba if table.n_classes else estimator.staged_predict
    return next(
        n
        for n, predictions in enumerate(staged(table.X_test), 1)
        if table.compute_loss(predictions) <= loss
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["1Mx28-binary", "1Mx28-regression"])
    parser.add_argument("--learners", nargs="+", choices=GROWTHS, default=GROWTHS)
    parser.add_argument("--peers", nargs="+", default=[library.name for library in BOOSTERS[1:]])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "table.pickle")
        for name in arguments.tables:
            table = tables.load_table(name)
            file.write_bytes(pickle.dumps(table))
            for learner in arguments.learners:
                settings = compare.make_settings(learner, 100, len(os.sched_getaffinity(0)))
                peers = [
                    library
                    for library in BOOSTERS
                    if library.name in arguments.peers and library.supports(table, settings)
                ]
                trial = compare.run_comparison(
                    file, settings, peers, repeat_count=1, should_predict=False
                )
                peer = min(peers, key=lambda library: trial[library.name].seconds["fit"][0])
                n_rounds = count_rounds_to_loss(trial[peer.name].loss, table, settings)
                settings = replace(settings, sampled_tree_count=n_rounds)
                final = compare.run_comparison(
                    file, settings, [BOOSTERS[0], peer], arguments.repeats, should_predict=False
                )
                hornbeam_seconds, peer_seconds = (
                    median(result.seconds["fit"]) for result in final.values()
                )
                losses = [f"{result.loss:.4f}" for result in final.values()]
                times = [
                    f"{hornbeam_seconds:.2f}",
                    f"{peer.name} {peer_seconds:.2f}",
                    f"**{peer_seconds / hornbeam_seconds:.2f}**",
                ]
                rows.append([name, learner, str(n_rounds), *losses, *times])
    header = ["Table", "Learner", "Rounds", "Loss", "Peer's", "Fit, s", "Fastest peer", "Ratio"]
    print(report.format_table(header, rows))


if __name__ == "__main__":
    main()
