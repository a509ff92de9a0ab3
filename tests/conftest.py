import gc
import os
import signal

import pytest

# Idle OpenMP threads of other libraries would otherwise spin and starve the other pytest worker.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# No test needs parallel linear algebra, and idle OpenBLAS threads spin too.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# These files start first, so that neither pytest worker is left with a long one at the end.
SLOWEST_FILES = [
    "test_cpp.py",
    "test_dask.py",
    "test_threads.py",
    "test_defaults.py",
    "test_examples.py",
    "test_prediction.py",
    "test_sklearn.py",
    "test_input.py",
    "test_forest.py",
    "test_docs.py",
    "test_shap.py",
]


def pytest_collection_modifyitems(items):
    indices = {name: index for index, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: indices.get(item.path.name, len(indices)))


def pytest_collection_finish():
    # Otherwise every full garbage collection would traverse all imported modules and test items.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def enable_sigint_handler():
    """Restore the SIGINT handler, which some tests need and a background process lacks."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
