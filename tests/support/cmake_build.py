"""Builds the C++ library and other projects with CMake, and runs their programs."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pythran

ROOT = Path(__file__).parents[2]
CORE_OPTIONS = {"XSIMD_INCLUDE_DIR": pythran.get_include()}
JOBS = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"exit {result.returncode}: {result.stdout}{result.stderr}"
    return result.stdout


@dataclass
class Toolchain:
    options: dict = field(default_factory=dict)
    emulator: tuple = ()

    def configure(self, source, directory, **options):
        strict = {"CMAKE_COMPILE_WARNING_AS_ERROR": os.environ.get("WARNINGS_AS_ERRORS", "OFF")}
        definitions = [
            f"-D{key}={value}" for key, value in (strict | self.options | options).items()
        ]
        run_command("cmake", "--fresh", "-G", "Ninja", "-S", source, "-B", directory, *definitions)

    def build(self, source, directory, **options):
        self.configure(source, directory, **options)
        run_command("cmake", "--build", directory, "--parallel", JOBS)
        return Build(self, directory)

    def build_core(self, name, **options):
        """Build the library and its test programs in build/`name`, which is reused between runs.

        `make build` also uses build/cpp. That directory is reconfigured here without Python, and
        Ninja reuses the objects whose compile commands are unchanged.
        """
        options |= {**CORE_OPTIONS, "HORNBEAM_BUILD_TESTS": "ON"}
        return self.build(ROOT, ROOT / "build" / name, **options)


@dataclass
class Build:
    toolchain: Toolchain
    directory: Path

    def run(self, program, *arguments, **options):
        return run_command(
            *self.toolchain.emulator, self.directory / program, *arguments, **options
        )

    def install(self, prefix):
        """Install to a staging directory and move it to `prefix`, as package managers do."""
        run_command("cmake", "--install", self.directory, "--prefix", prefix.with_name("staged"))
        return prefix.with_name("staged").rename(prefix)
