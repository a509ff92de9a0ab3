"""Slow tests of other compilers, CPUs and build types. Run them with `make check-platforms`."""

import os
import re
import sys

import pytest
from cmake_build import CORE_OPTIONS, ROOT, Toolchain, run_command
from test_cpp import (  # noqa: F401  pytest finds the class and the fixtures here
    DIGEST_PROGRAM,
    EXAMPLES,
    PARENT,
    TestAnyBuild,
    assert_serve_matches_python,
    examples,
    prefix,
    read_expected_digests,
)

import hornbeam as hb

WARNINGS_AS_ERRORS = {"CMAKE_COMPILE_WARNING_AS_ERROR": "ON"}
TOOLCHAINS = {
    "clang": Toolchain({**WARNINGS_AS_ERRORS, "CMAKE_CXX_COMPILER": "clang++"}),
    "aarch64": Toolchain(
        {**WARNINGS_AS_ERRORS, "CMAKE_TOOLCHAIN_FILE": ROOT / "cmake" / "aarch64-linux-gnu.cmake"},
        emulator=("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a72"),
    ),
}
# Under an emulator, a second thread would mostly spin.
SINGLE_THREAD_ENV = {**os.environ, "OMP_NUM_THREADS": "1"}


def build_shared(name):
    return TOOLCHAINS[name].build_core(name, BUILD_SHARED_LIBS="ON")


@pytest.fixture(scope="module", params=TOOLCHAINS)
def build(request):
    return build_shared(request.param)


@pytest.fixture(scope="module")
def default_build():
    return Toolchain().build_core("cpp")


def test_toolchain_reproduces_digests(build):
    assert (
        build.run(DIGEST_PROGRAM, env=SINGLE_THREAD_ENV).splitlines()[1:] == read_expected_digests()
    )


@pytest.mark.parametrize("level", hb.build_info()["simd_levels"])
def test_clang_reproduces_digests_at_every_simd_level(level):
    output = build_shared("clang").run(DIGEST_PROGRAM, env={**os.environ, "HORNBEAM_SIMD": level})
    assert output.splitlines() == [level, *read_expected_digests()]


# Haswell lacks AVX-512, and qemu64 lacks everything after SSE3.
@pytest.mark.parametrize(
    ("compiler", "cpu", "level"),
    [("gcc", "Haswell", "avx2"), ("gcc", "qemu64", "baseline"), ("clang", "qemu64", "baseline")],
)
def test_older_cpu_reproduces_digests(default_build, compiler, cpu, level):
    directory = (default_build if compiler == "gcc" else build_shared(compiler)).directory
    output = run_command(
        "qemu-x86_64", "-cpu", cpu, directory / DIGEST_PROGRAM, env=SINGLE_THREAD_ENV
    )
    assert output.splitlines() == [level, *read_expected_digests()]


def test_aarch64_kernels_use_neon_without_estimates_or_fused_operations():
    kernels = build_shared("aarch64").directory.rglob("*.simd.cpp.o")
    disassembly = run_command("aarch64-linux-gnu-objdump", "--disassemble", *kernels)
    assert "\tfdiv\tv" in disassembly
    assert "\ttbl\tv" in disassembly
    assert set(re.findall(r"\t(frecpe|frsqrte|fml[as]|fn?madd|fn?msub)\t", disassembly)) == set()


def test_clang_compiles_the_bindings_without_warnings():
    includes = (
        run_command(sys.executable, "-m", "pybind11", "--includes")
        .replace("-I", "-isystem")
        .split()
    )
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-fsyntax-only"]
    run_command(
        "clang++", *flags, *includes, "-I", ROOT / "cpp/include", *ROOT.glob("cpp/bindings/*.cpp")
    )


def test_parent_project_flags_do_not_change_predictions(tmp_path):
    """Also check the prediction-only shared library that the parent project installs."""
    options = {
        **CORE_OPTIONS,
        "CMAKE_CXX_FLAGS": "-O1 -ffast-math -march=native",
        # With AVX-512 in every file, GCC 12 reports warnings in its own headers.
        "CMAKE_COMPILE_WARNING_AS_ERROR": "OFF",
        "BUILD_SHARED_LIBS": "ON",
        "HORNBEAM_INSTALL": "ON",
    }
    parent = Toolchain().build(PARENT, ROOT / "build" / "parent", **options)
    assert_serve_matches_python(parent, tmp_path)
    installed = parent.install(tmp_path / "prefix")
    assert [path.name for path in installed.glob("lib*/*.so")] == ["libhornbeam_predict.so"]
    consumer = Toolchain().build(EXAMPLES, tmp_path / "examples", CMAKE_PREFIX_PATH=installed)
    assert_serve_matches_python(consumer, tmp_path)
