"""Compares the default random forest's loss and size with scikit-learn's, on real tables."""

import argparse
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
import report
import tables
from sklearn import ensemble

import hornbeam as hb

SPLITS = (0, 1)


def measure_forest(api: Any, table: tables.Table) -> tuple[float, float, float]:
    """Return the test loss, the seconds to fit, and the size of a pickle in bytes."""
    estimator_class = api.RandomForestClassifier if table.n_classes else api.RandomForestRegressor
    start = time.perf_counter()
    forest = estimator_class(n_jobs=-1, random_state=0).fit(table.X, table.y)
    seconds = time.perf_counter() - start
    predict = forest.predict_proba if table.n_classes else forest.predict
    return table.compute_loss(predict(table.X_test)), seconds, len(pickle.dumps(forest))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parquet", type=Path, help="a directory of tables with a column named target"
    )
    ratios = {}
    for path in sorted(parser.parse_args().parquet.glob("*.parquet")):
        splits = [tables.read_parquet_table(path, seed, as_codes=True) for seed in SPLITS]
        hornbeam_values, sklearn_values = (
            np.mean([measure_forest(api, split) for split in splits], axis=0)
            for api in (hb, ensemble)
        )
        ratios[path.stem] = hornbeam_values / sklearn_values
    ratios["Geometric mean"] = np.exp(np.log(list(ratios.values())).mean(axis=0))
    rows = [[name, *(f"{ratio:.3f}" for ratio in values)] for name, values in ratios.items()]
    print(report.format_table(["Table", "Loss", "Fit time", "Size"], rows))


if __name__ == "__main__":
    main()
