"""CMake builds and installs the C++ core, its test programs pass, and other projects can use it."""

import json
import re
import shlex
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from cmake_build import CORE_OPTIONS, ROOT, Toolchain, run_command
from helpers import make_data, make_frame, make_learner

import hornbeam as hb

EXAMPLES = ROOT / "examples" / "cpp"
DIGEST_PROGRAM = "tests/cpp/digests"
PARENT = ROOT / "tests" / "cpp" / "parent"
EXAMPLE_LEARNERS = {
    "tree": "DecisionTree",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
}


@pytest.fixture(scope="module")
def build():
    return Toolchain().build_core("cpp")


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    return build.install(tmp_path_factory.mktemp("install") / "prefix")


@pytest.fixture(scope="module")
def examples(build, prefix):
    return build.toolchain.build(EXAMPLES, prefix.with_name("examples"), CMAKE_PREFIX_PATH=prefix)


def read_expected_digests():
    lines = (ROOT / "tests/saved/digests.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def format_tsv(frame):
    """Return `frame` as tab-separated text, with datetimes and durations in seconds."""
    seconds = {
        name: (column - pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else column)
        / pd.Timedelta(seconds=1)
        for name, column in frame.items()
        if column.dtype.kind in "mM"
    }
    return frame.assign(**seconds).to_csv(sep="\t", index=False)


def make_tsv_frame(task, n_rows, seed=0):
    """Generate a frame that TSV can represent: it has no empty strings and no booleans."""
    frame, y = make_frame(task, n_rows, seed)
    return frame.replace({"colour": {"": "blue"}}).astype({"flag": int}), y


def run_serve_example(program, estimator, frame, directory):
    estimator.model_.save(directory / "python.hbm")
    output = program.run("serve", directory / "python.hbm", input=format_tsv(frame))
    return np.loadtxt(output.splitlines())


def assert_serve_matches_python(program, directory):
    for name, task, params in [
        ("symmetric", "binary", {}),
        ("leaf_wise", "regression", {"loss": "quantile", "quantile": [0.1, 0.9]}),
        ("RandomForest", "multiclass", {"oblique": True, "multiway": True}),
        ("AdaBoost", "regression", {}),
    ]:
        estimator = make_learner(name, task, **params).fit(*make_tsv_frame(task, 1500))
        X_new = make_tsv_frame(task, 200, seed=1)[0].iloc[:, ::-1].assign(extra="unused")
        X_new.loc[::7, "city"] = "unknown city"
        predict = estimator.predict if task == "regression" else estimator.predict_proba
        np.testing.assert_array_equal(
            run_serve_example(program, estimator, X_new, directory), predict(X_new)
        )


class TestAnyBuild:
    """check_platforms.py runs these tests with other toolchains too."""

    @pytest.mark.parametrize(
        "program", ["custom", "portable_math", "nested_openmp", "allocation_failure", "thread_pool"]
    )
    def test_program_passes(self, build, program):
        assert build.run(f"tests/cpp/{program}") == "ok\n"

    def test_plugin_unloads_after_using_threads(self, build):
        plugin = build.directory / "tests/cpp/libplugin.so"
        assert build.run("tests/cpp/unload_plugin", plugin) == "ok\n"

    @pytest.mark.parametrize("estimator_type", ["Classifier", "Regressor"])
    @pytest.mark.parametrize("name", EXAMPLE_LEARNERS)
    def test_train_example_matches_python_model(self, examples, name, estimator_type, tmp_path):
        frame, y = make_tsv_frame("regression", 300)
        frame = frame[["x", "count", "colour", "city"]]
        y = (
            np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])]
            if estimator_type == "Classifier"
            else y
        )
        (tmp_path / "table.tsv").write_text(format_tsv(frame.assign(y=y)))
        examples.run("train", name, "table.tsv", "y", "cpp.hbm", cwd=tmp_path)
        estimator = getattr(hb, EXAMPLE_LEARNERS[name] + estimator_type)().fit(frame, y)
        estimator.model_.save(tmp_path / "python.hbm")
        assert (tmp_path / "cpp.hbm").read_bytes() == (tmp_path / "python.hbm").read_bytes()

    def test_serve_example_matches_python_predictions(self, examples, tmp_path):
        assert_serve_matches_python(examples, tmp_path)

    def test_predict_library_links_neither_openmp_nor_training(self, examples, prefix):
        for path in examples.directory / "serve", *prefix.glob("lib*/libhornbeam_predict.*"):
            symbols = run_command("readelf", "--wide", "--syms", "--dynamic", path)
            assert "hornbeam" in symbols
            for forbidden in "GOMP_", "__kmpc", " omp_", "omp.so", "train_", "libhornbeam.so":
                assert forbidden not in symbols

    def test_avx_objects_export_only_kernel_tables(self, build):
        """The linker may pick any copy of an inline function, so AVX objects must export none."""
        objects = list(build.directory.glob("cpp/CMakeFiles/*_Avx*/**/*.o"))
        if not objects:
            pytest.skip("this processor has one instruction set")
        symbols = run_command(
            "nm", "--defined-only", "--extern-only", "--demangle", *objects
        ).splitlines()
        functions = [line for line in symbols if " W " in line or " T " in line]
        assert [line for line in functions if "::create<" not in line] == []
        assert len(functions) == len(objects)


def test_models_and_predictions_match_committed_digests(build):
    assert build.run(DIGEST_PROGRAM).splitlines()[1:] == read_expected_digests()


def test_forced_engines_match_reference_and_are_reentrant(build):
    assert build.run("tests/cpp/engines") == "ok\n"


def test_single_row_prediction_does_not_allocate(build):
    assert build.run("tests/cpp/one_row") == "ok\n"


def test_serve_example_accepts_unnamed_columns_and_rejects_invalid_input(examples, tmp_path):
    X, y = make_data("regression", missing=0.1)
    estimator = make_learner("level_wise", "regression").fit(X, y)
    frame = pd.DataFrame(X)
    assert (
        run_serve_example(examples, estimator, frame, tmp_path).tolist()
        == estimator.predict(X).tolist()
    )
    with pytest.raises(AssertionError, match="exit 1: the model needs 6 columns"):
        run_serve_example(examples, estimator, frame.iloc[:, 1:], tmp_path)
    with pytest.raises(AssertionError, match="exit 1: column 0 needs a number"):
        run_serve_example(examples, estimator, frame.replace(X[0, 0], "one"), tmp_path)
    (tmp_path / "truncated.hbm").write_bytes((tmp_path / "python.hbm").read_bytes()[:-9])
    with pytest.raises(AssertionError, match=r"exit 1: .*truncated\.hbm"):
        examples.run("serve", tmp_path / "truncated.hbm", input=format_tsv(frame))


@pytest.mark.parametrize("header", sorted(p.name for p in ROOT.glob("cpp/include/hornbeam/*")))
def test_installed_header_is_self_contained(prefix, header):
    strict_flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
    source = f"#include <hornbeam/{header}>"
    run_command(
        "c++", *strict_flags, "-fsyntax-only", "-I", prefix / "include", "-xc++", "-", input=source
    )


def test_manual_cpp_programs_run(prefix, tmp_path):
    serve, train = re.findall(
        r"```cpp\n(.*?)```", (ROOT / "docs/user-guide/cpp.md").read_text(), re.DOTALL
    )
    libraries = sorted(prefix.glob("lib*/*.a"))
    for source in train, serve:
        flags = ["-std=c++17", "-fopenmp", "-I", prefix / "include"]
        run_command("c++", *flags, "-xc++", "-", "-xnone", *libraries, input=source, cwd=tmp_path)
        output = run_command(tmp_path / "a.out", cwd=tmp_path)
    probabilities = hb.load(tmp_path / "churn.hbm").predict_proba({"age": 41, "city": "Oslo"})
    assert float(output) == pytest.approx(probabilities[0, 1], rel=1e-5)


def read_compile_flags(directory):
    """Return the compiler arguments of each source file, by file name."""
    entries = json.loads((directory / "compile_commands.json").read_text())
    return {entry["file"].split("/")[-1]: shlex.split(entry["command"]) for entry in entries}


def assert_no_hornbeam_flags(flags):
    assert [flag for flag in flags if flag.startswith(("-f", "-W", "-m", "-O", "-D"))] == []
    assert not any(flag.endswith(("cpp/src", "pythran")) for flag in flags)


CONSUMER_OPTIONS = {"CMAKE_EXPORT_COMPILE_COMMANDS": "ON", "CMAKE_COMPILE_WARNING_AS_ERROR": "OFF"}


def test_find_package_supports_prediction_without_openmp(prefix, tmp_path):
    options = {"CMAKE_PREFIX_PATH": prefix, "CMAKE_DISABLE_FIND_PACKAGE_OpenMP": "ON"}
    Toolchain(CONSUMER_OPTIONS).configure(EXAMPLES, tmp_path, **options)
    flags = read_compile_flags(tmp_path)
    assert list(flags) == ["serve.cpp"]
    assert_no_hornbeam_flags(flags["serve.cpp"])


@pytest.mark.parametrize(
    ("find_arguments", "error_pattern"),
    [("", None), ("COMPONENTS training", None), ("COMPONENTS x", "NOT FOUND"), ("0.0", "version")],
)
def test_find_package_checks_components_and_version(
    prefix, tmp_path, find_arguments, error_pattern
):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.24)
        project(user LANGUAGES CXX)
        find_package(hornbeam {find_arguments} REQUIRED)
        find_package(hornbeam {find_arguments} REQUIRED)
        add_executable(train "{EXAMPLES}/train.cpp")
        target_link_libraries(train PRIVATE hornbeam::hornbeam)
    """)
    with pytest.raises(AssertionError, match=error_pattern) if error_pattern else nullcontext():
        Toolchain().configure(tmp_path, tmp_path / "build", CMAKE_PREFIX_PATH=prefix)


def test_add_subdirectory_preserves_parent_options_and_omits_training(tmp_path):
    # SKBUILD is set as if the parent were building a wheel of its own.
    Toolchain(CONSUMER_OPTIONS).configure(PARENT, tmp_path, **CORE_OPTIONS, SKBUILD="2")
    flags = read_compile_flags(tmp_path)
    assert_no_hornbeam_flags(flags["serve.cpp"])
    assert "-ffp-contract=off" in flags["predictor.cpp"]
    assert not {"thread_pool.cpp", "forest.cpp", "histogram.simd.cpp", "module.cpp"} & set(flags)
    run_command("cmake", "--install", tmp_path, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, "1"),
        ("0::/", {"cpu.max": "max 100000"}, "none"),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "800000 100000"}, "3"),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            "1",
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "none"),
    ],
)
def test_cpu_quota_is_read_from_cgroup(build, tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    write_files(tmp_path, {**files, "proc/self/cgroup": membership})
    assert build.run("tests/cpp/cgroup_limits", tmp_path).strip() == expected


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def make_limit_files(version, directory, limit):
    """Return the files of a cgroup with `limit` CPUs and bytes, or with no limits if it is None."""
    if version == 2:
        files = {
            "cpu.max": f"{limit * 1000 if limit else 'max'} 1000",
            "memory.max": limit or "max",
        }
    else:
        files = {
            "cpu.cfs_quota_us": limit * 1000 if limit else -1,
            "cpu.cfs_period_us": 1000,
            "memory.limit_in_bytes": limit or 2**63 - 4096,
        }
    return {f"{directory}/{name}": str(value) for name, value in files.items()}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("group", "mounted_group", "limits", "expected"),
    [
        pytest.param("/", "/", {".": 3}, "3", id="cgroup namespace"),
        pytest.param("/a/b", "/", {"a": None, "a/b": None}, "none", id="no limit"),
        pytest.param("/a/b", "/", {"a": 5, "a/b": 3, "a/c": 1}, "3", id="process group"),
        pytest.param("/a/b/c", "/", {"a": 2, "a/b": None, "a/b/c": 6}, "2", id="ancestor"),
        pytest.param("/docker/x", "/docker/x", {".": 4, "docker": 1}, "4", id="container"),
        pytest.param("/docker/x/a", "/docker/x", {".": 4, "a": 2}, "2", id="nested in container"),
        pytest.param("/docker/y", "/docker/x", {".": 4}, "none", id="outside the mount"),
        pytest.param("/a:b c", "/", {"a:b c": 7}, "7", id="separators in the name"),
    ],
)
def test_cgroup_limits_are_located_through_mountinfo(
    build, tmp_path, version, group, mounted_group, limits, expected
):
    controllers = "cpuacct,cpu,memory" if version == 1 else ""
    file_system = f"cgroup cgroup rw,{controllers}" if version == 1 else "cgroup2 cgroup2 rw"
    mounts = [
        "20 1 8:1 / / rw - ext4 /dev/root rw",
        "30 20 0:25 / /cpuset rw - cgroup cgroup rw,cpuset",
        rf"31 20 0:26 {mounted_group} /control\040groups rw shared:9 - {file_system}",
    ]
    files = {
        "proc/self/cgroup": f"3:cpuset:/\n{2 - version}:{controllers}:{group}",
        "proc/self/mountinfo": "\n".join(mounts),
        **make_limit_files(version, "cpuset", 1),
    }
    for directory, limit in limits.items():
        files |= make_limit_files(version, f"control groups/{directory}", limit)
    write_files(tmp_path, files)
    for resource in "cpu", "memory":
        assert build.run("tests/cpp/cgroup_limits", tmp_path, resource).strip() == expected


def test_cgroup_v1_memory_limit_includes_hidden_ancestors(build, tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/pod/container\n0::/",
        "sys/fs/cgroup/memory/memory.stat": f"rss 4096\nhierarchical_memory_limit {2**33}",
        **make_limit_files(1, "sys/fs/cgroup/memory", None),
    }
    write_files(tmp_path, files)
    assert build.run("tests/cpp/cgroup_limits", tmp_path, "memory").strip() == str(2**33)
