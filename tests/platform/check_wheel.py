"""Slow tests that install the wheel, the sdist and the git checkout: `make check-wheel`."""

import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from cmake_build import ROOT, run_command

PYTHONS = os.environ.get("PYTHONS", "python3").split()
DIST = ROOT / "dist"


def get_single_path(paths):
    (path,) = paths
    return path


class Environment:
    """A virtual environment outside the checkout."""

    def __init__(self, base_python, directory):
        run_command(base_python, "-m", "venv", directory)
        self.directory, self.python = directory, directory / "bin" / "python"
        tag = self.run("-c", "import sys; print('cp%d%d' % sys.version_info[:2], end='')")
        self.sources = {
            "wheel": get_single_path(DIST.glob(f"*-{tag}-manylinux*.whl")),
            "sdist": get_single_path(DIST.glob("*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }

    def run(self, *arguments, emulator=()):
        return run_command(*emulator, self.python, "-I", *arguments, cwd=self.directory)

    def install(self, source):
        self.run("-m", "pip", "uninstall", "--yes", "hornbeam")
        # With its cache, pip would reuse a wheel built from an older sdist of the same name.
        self.run("-m", "pip", "install", "--no-cache-dir", self.sources[source], "pytest")
        extension_path = self.run("-c", "import hornbeam; print(hornbeam._core.__file__)")
        assert Path(extension_path).is_relative_to(self.directory)

    def run_pytest(self, name):
        self.run("-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/platform" / name)

    def run_coexistence_tests(self):
        self.run("-m", "pip", "install", "lightgbm", "xgboost")
        self.run_pytest("check_peers.py")


@pytest.fixture(scope="module", params=PYTHONS)
def environment(request, tmp_path_factory):
    return Environment(request.param, tmp_path_factory.mktemp("venv"))


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installed_package_trains_and_predicts(environment, source):
    environment.install(source)
    environment.run_pytest("test_package.py")


@pytest.mark.parametrize("source", ["wheel", "sdist"])
def test_installed_package_coexists_with_other_libraries(environment, source):
    """The wheel bundles OpenMP, while a source build shares the system's with LightGBM."""
    environment.install(source)
    environment.run_coexistence_tests()


def test_wheel_trains_same_model_without_avx(environment):
    code = """if True:
        import hashlib, pickle, hornbeam as hb, numpy as np
        X = np.random.default_rng(0).integers(100, size=(2000, 9))
        fitted = hb.GradientBoostingClassifier(n_estimators=9).fit(X, X[:, 0] > X[:, 1])
        payload = pickle.dumps(fitted.model_) + fitted.predict_proba(X).tobytes()
        print(hb.build_info()["simd"], hashlib.sha256(payload).hexdigest())
    """
    environment.install("wheel")
    # OPENBLAS_CORETYPE must name the emulated CPU, in case it is set for the host CPU.
    emulator = "qemu-x86_64", "-cpu", "Nehalem", "-E", "OPENBLAS_CORETYPE=Nehalem"
    emulated = environment.run("-c", code, emulator=emulator)
    assert emulated.split() == ["baseline", environment.run("-c", code).split()[1]]


def test_wheel_contains_only_package_and_openmp(environment):
    with zipfile.ZipFile(environment.sources["wheel"]) as wheel:
        names = [name for name in wheel.namelist() if not name.endswith("/")]
    other_files = [name for name in names if not name.endswith((".py", ".pyi", "py.typed"))]
    binaries = sorted(name for name in other_files if ".dist-info/" not in name)
    assert len(binaries) == 2
    assert binaries[0].startswith("hornbeam.libs/libgomp")
    assert binaries[1].startswith("hornbeam/_core.")


def test_sdist_contains_only_tracked_files():
    with tarfile.open(get_single_path(DIST.glob("*.tar.gz"))) as sdist:
        names = {member.name.partition("/")[2] for member in sdist if member.isfile()}
    assert names == {"PKG-INFO", *run_command("git", "ls-files", cwd=ROOT).splitlines()}
