"""Runs the tests under sanitizers. Usage: `sanitizers.py address thread [PYTEST_ARGUMENTS]`."""

import os
import shutil
import subprocess
import sys
import venv
from itertools import takewhile

import pybind11
from cmake_build import ROOT, Toolchain, run_command

PROGRAMS = {
    "address": [
        "custom",
        "engines",
        "portable_math",
        "allocation_failure",
        "one_row",
        "thread_pool",
    ],
    "thread": ["allocation_failure", "one_row", "thread_pool"],
}
#: Clang 14's ThreadSanitizer runtime crashes when it is preloaded, so GCC's is used instead.
RUNTIMES = {"address": f"libclang_rt.asan-{os.uname().machine}.so", "thread": "libtsan.so"}
#: The runtimes estimate the bounds of a library's thread-local storage, and abort on a mismatch.
NO_TLS_CHECK = "intercept_tls_get_addr=0"
RUNTIME_OPTIONS = {
    # Python does not free all its memory at exit. The C++ programs are checked for leaks.
    "ASAN_OPTIONS": f"detect_leaks=0:allocator_may_return_null=1:handle_abort=1:{NO_TLS_CHECK}",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    # OpenMP and Python are not instrumented, so their synchronization is invisible.
    "TSAN_OPTIONS": f"halt_on_error=1:ignore_noninstrumented_modules=1:{NO_TLS_CHECK}",
    # Idle OpenMP threads of other libraries would otherwise spin.
    "OMP_WAIT_POLICY": "passive",
}

#: Substrings of the names of the tests that cannot run under a sanitizer, with the reason.
EXCLUDED_TESTS = {
    "test_cpp.py": "makes a separate build; this script runs the C++ programs itself",
    "test_dask.py": "the workers have timeouts and memory limits",
    "test_out_of_memory.py": "limits the address space, of which a sanitizer reserves terabytes",
    "with_almost_no_memory": "limits the address space",
    "do_not_copy_features": "measures peak memory",
    "numeric_columns_are_not_copied": "measures peak memory",
    "memory_scales_with_nonzeros": "measures peak memory",
    "large_forest_has_bounded_memory": "measures peak memory",
    "crashes_catboost": "expects a crash in CatBoost, which a sanitizer turns into an exit",
    "more_accurate_than_scikit": "would take longer than all the other tests together",
}
CONCURRENCY_TESTS = [
    "tests/learners/test_random.py",
    "tests/platform/test_threads.py::test_results_are_identical_for_any_thread_count[7]",
    "tests/platform/test_threads.py::test_concurrent_predictions_match_serial_predictions",
]


def build_with_sanitizer(sanitizer):
    options = {
        "CMAKE_CXX_COMPILER": "clang++",
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_CXX_FLAGS_DEBUG": "",
        "HORNBEAM_SANITIZER": sanitizer,
        "HORNBEAM_PYTHON": "ON",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    return Toolchain(options).build_core(sanitizer)


def create_interpreter(directory):
    """Create a virtual environment with this one's packages and the sanitized extension."""
    venv.create(directory / "venv", clear=True, symlinks=True)
    (packages,) = (directory / "venv").glob("lib/*/site-packages")
    (packages / "parent_environment.pth").write_text("\n".join(sys.path[1:]))
    shutil.copytree(ROOT / "python/hornbeam", packages / "hornbeam")
    shutil.copy(*directory.glob("cpp/_core*.so"), packages / "hornbeam")
    return directory / "venv/bin/python"


def find_preload_libraries(sanitizer):
    """Return LD_PRELOAD. The sanitizer must load before Python, with libstdc++ to intercept."""
    names = RUNTIMES[sanitizer], "libstdc++.so"
    return ":".join(run_command("clang++", f"-print-file-name={name}").strip() for name in names)


def run_tests(sanitizer, arguments):
    build, environment = build_with_sanitizer(sanitizer), RUNTIME_OPTIONS | os.environ
    for program in [] if arguments else PROGRAMS[sanitizer]:
        print(program, build.run(f"tests/cpp/{program}", env=environment | {"ASAN_OPTIONS": ""}))
    tests = arguments or (CONCURRENCY_TESTS if sanitizer == "thread" else ["tests"])
    # A sanitizer writes its report to file descriptor 2 and exits, so that must not be captured.
    options = [
        "--capture=sys",
        "-pno:faulthandler",
        "-k",
        " and ".join(f"not {name}" for name in EXCLUDED_TESTS),
    ]
    command = [create_interpreter(build.directory), "-m", "pytest", *options, *tests]
    environment["LD_PRELOAD"] = find_preload_libraries(sanitizer)
    return subprocess.run(command, env=environment, cwd=ROOT).returncode


if __name__ == "__main__":
    sanitizers = list(takewhile(RUNTIMES.__contains__, sys.argv[1:]))
    statuses = [run_tests(name, sys.argv[1 + len(sanitizers) :]) for name in sanitizers]
    sys.exit(f"pytest failed with exit statuses {statuses}" if any(statuses) else 0)
