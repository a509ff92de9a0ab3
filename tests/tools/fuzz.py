"""Fuzzes the model reader. Usage: `fuzz.py SECONDS`, divided among the CPU's SIMD levels."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

import sanitizers
from cmake_build import ROOT
from helpers import make_frame, make_learner
from model_file import to_bytes
from random_cases import draw_case

import hornbeam as hb

MAX_MODEL_BYTES = 6000


def generate_seed_models():
    """Yield models that cover every learner, loss, split type, column type and file section."""
    for seed in range(800):
        with suppress(ValueError):
            yield draw_case(seed, max_rows=300).fit().model_
    for name, params in ("DecisionTree", {"handle_unknown": "error"}), ("leaf_wise", {}):
        X, y = make_frame("multiclass", 150)
        labels = ["no", "yes", "ß"]
        yield (
            make_learner(name, "binary", max_depth=2, **params)
            .fit(X, [labels[i] for i in y])
            .model_
        )
    _, saved = pickle.loads((ROOT / "tests/saved/format-1-sections.pickle").read_bytes())
    yield from (model for model, *_ in saved)
    _, saved = pickle.loads((ROOT / "tests/saved/format-1-projections.pickle").read_bytes())
    yield from (model for model, _ in saved)


def run_fuzzer(seconds):
    directory = sanitizers.build_with_sanitizer("address").directory
    # The corpus is kept, so each run continues from the previous one.
    corpus, seeds = directory / "corpus", directory / "seeds"
    corpus.mkdir(exist_ok=True)
    seeds.mkdir(exist_ok=True)
    for index, data in enumerate(map(to_bytes, generate_seed_models())):
        if len(data) <= MAX_MODEL_BYTES:
            (seeds / f"{index}.hbm").write_bytes(data)
    levels = hb.build_info()["simd_levels"]
    limits = (
        f"-max_total_time={seconds // len(levels)}",
        f"-max_len={MAX_MODEL_BYTES}",
        "-timeout=60",
    )
    for level in levels:
        environment = (
            os.environ | sanitizers.RUNTIME_OPTIONS | {"ASAN_OPTIONS": "", "HORNBEAM_SIMD": level}
        )
        command = [
            directory / "tests/cpp/fuzz_model",
            *limits,
            "-malloc_limit_mb=256",
            corpus,
            seeds,
        ]
        subprocess.run(command, env=environment, cwd=directory, check=True)


if __name__ == "__main__":
    run_fuzzer(int(sys.argv[1]))
