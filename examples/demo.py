"""Trains on three of scikit-learn's datasets, then saves a model, loads it and predicts."""

import tempfile
import time
from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.model_selection import train_test_split

import hornbeam as hb

TASKS = [
    ("diabetes", load_diabetes, hb.GradientBoostingRegressor(), "R²"),
    ("breast cancer", load_breast_cancer, hb.GradientBoostingClassifier(), "accuracy"),
    ("digits", load_digits, hb.GradientBoostingClassifier(), "accuracy"),
]


def main() -> None:
    print("Hornbeam {version}, {simd}, {threads} threads\n".format(**hb.build_info()))
    for name, load_dataset, estimator, metric in TASKS:
        X, X_test, y, y_test = train_test_split(*load_dataset(return_X_y=True), random_state=1)
        start = time.perf_counter()
        estimator.fit(X, y)
        milliseconds = 1000 * (time.perf_counter() - start)
        print(
            f"{name:14}{len(X):5} rows, {estimator.model_.n_trees:4} trees in "
            f"{milliseconds:3.0f} ms, test {metric} {estimator.score(X_test, y_test):.3f}"
        )

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "digits.hbm")
        estimator.model_.save(path)
        model = hb.load(path)
    print(f"\nSaved and loaded {model}")
    print(f"Predicted: {model.predict(X_test[:10])}\nActual:    {y_test[:10]}")


if __name__ == "__main__":
    main()
