"""Trains on a cluster of two local processes, and checks that a local fit gives the same model."""

import pickle

import dask.array as da
from distributed import Client, LocalCluster
from sklearn.base import clone

import hornbeam as hb


def main() -> None:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        X = da.random.default_rng(0).normal(size=(100_000, 8), chunks=(25_000, 8))
        y = X[:, 0] * X[:, 1] + X[:, 2] > 0
        estimator = hb.dask.fit(hb.GradientBoostingClassifier(n_estimators=30), X, y)
        print(f"Accuracy: {(hb.dask.predict(estimator, X) == y).mean().compute():.3f}")
        local = clone(estimator).fit(X.compute(), y.compute())
        print("The same bytes:", pickle.dumps(estimator.model_) == pickle.dumps(local.model_))


if __name__ == "__main__":
    main()
