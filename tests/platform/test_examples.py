"""The example scripts run, and their output supports the statements in the manual."""

import re
import subprocess
import sys
from pathlib import Path

from helpers import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    code = f"""
        import runpy, sys
        sys.argv = ["", *{list(map(str, arguments))!r}]
        runpy.run_path({str(EXAMPLES / name)!r}, run_name="__main__")
    """
    return run_python(code, MPLBACKEND="agg")


def test_compare_families_reports_expected_losses(tmp_path):
    output = run_example("compare_families.py", tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"depths", "rounds", "versions", "curve"}
    forest_losses, deep_losses = (
        [float(loss) for loss in re.findall(name + r".*, log loss (\S+)", output)]
        for name in ("Random forest", "depth 8")
    )
    assert abs(forest_losses[1] - forest_losses[0]) < 0.02
    assert deep_losses[1] > deep_losses[2] + 0.02


def test_explain_reports_expected_features(tmp_path):
    output = run_example("explain.py", tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {
        "tree",
        "credit",
        "dependence",
        "progress",
    }
    assert re.findall(r"%  (\w+)", output)[::5] == ["area", "photos"]


def test_on_dask_matches_local_model():
    output = subprocess.check_output(
        [sys.executable, EXAMPLES / "on_dask.py"], text=True, timeout=120
    )
    assert re.search(r"Accuracy: 0\.9.*\nThe same bytes: True", output)
