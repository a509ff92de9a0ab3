"""Times the exports, and their graphs in onnxruntime: python bench/exports.py"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

import hornbeam as hb

N_ROWS = 10_000
N_THREADS = 2


def time_call(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the median duration of `work` in milliseconds, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times), result


def measure_exports(model: hb.Model, X: np.ndarray) -> list[str]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = N_THREADS
    hornbeam_ms, expected = time_call(lambda: model.predict_raw(X, n_jobs=N_THREADS))
    dump, _ = time_call(model.to_json, repeats=1)
    export, proto = time_call(model.to_onnx)
    data = proto.SerializeToString()
    load, session = time_call(lambda: onnxruntime.InferenceSession(data, options))
    batch, outputs = time_call(lambda: session.run(None, {"X": X}))
    row, _ = time_call(lambda: session.run(None, {"X": X[:1]}), repeats=99)
    np.testing.assert_allclose(outputs[-1], expected, atol=1e-12)
    times = [f"{ms:,.0f}" for ms in (dump, export, load)]
    return [f"{len(data) / 1e6:.1f}", *times, f"{row:.2f}", f"{batch:,.0f}", f"{hornbeam_ms:.1f}"]


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * N_ROWS, 20))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:8].sum(axis=1)) + rng.normal(size=len(X))
    estimators = {
        "Boosting, 100 trees of depth 6": hb.GradientBoostingClassifier(
            n_estimators=100, max_depth=6, growth="level_wise"
        ),
        "Boosting's defaults": hb.GradientBoostingClassifier(),
        "Forest of 100": hb.RandomForestClassifier(n_estimators=100),
        "Oblique forest of 20": hb.RandomForestClassifier(n_estimators=20, oblique=True),
    }
    print("| Model | MB | `to_json` | `to_onnx` | Load | One row | 10,000 rows | Hornbeam |")
    print("| --- " * 8 + "|")
    for name, estimator in estimators.items():
        model = estimator.fit(X[:N_ROWS], y[:N_ROWS] > 0).model_
        print("|", " | ".join([name, *measure_exports(model, X[N_ROWS:])]), "|")


if __name__ == "__main__":
    main()
