"""The manual's snippets run, its links resolve, and its API reference matches the package."""

import inspect
import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import hornbeam as hb

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
PAGE_TEXTS = {str(page.relative_to(ROOT)): page.read_text("utf-8") for page in sorted(PAGES)}
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
REFERENCE = runpy.run_path(str(ROOT / "docs/make_reference.py"))


def extract_snippets(page, language):
    """Return the page's code blocks, padded so that tracebacks show the page's line numbers."""
    text = PAGE_TEXTS[page]
    matches = (match for match in CODE_BLOCK.finditer(text) if match[1] == language)
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in matches]


def find_pages_with_code(language):
    return [page for page in PAGE_TEXTS if extract_snippets(page, language)]


# A Dask scheduler warns, and leaks a socket, if one in another test process has its HTTP port.
@pytest.mark.filterwarnings(
    "ignore:unclosed <socket:ResourceWarning", "ignore:Port 8787 is already in use"
)
@pytest.mark.parametrize("page", find_pages_with_code("python"))
def test_python_snippets_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {}
    for snippet in extract_snippets(page, "python"):
        exec(compile(snippet, ROOT / page, "exec"), namespace)
    pyplot.close("all")


@pytest.mark.parametrize("page", find_pages_with_code("cpp"))
def test_cpp_snippets_compile(page):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", "-Wall", "-Werror"]
    for snippet in extract_snippets(page, "cpp"):
        options = {"input": snippet, "text": True, "cwd": ROOT, "check": True}
        subprocess.run([*command, "-Icpp/include", "-xc++", "-"], **options)


def read_prose(path):
    return CODE_BLOCK.sub("", path.read_text("utf-8"))


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGE_TEXTS)
def test_relative_links_resolve(page):
    def is_valid_link(link):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        return target.exists() and (not anchor or anchor in list_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(ROOT / page))
    assert [link for link in links if not is_valid_link(link)] == []


def test_api_reference_is_up_to_date():
    assert PAGE_TEXTS["docs/reference/python-api.md"] == REFERENCE["render_page"](), (
        "run docs/make_reference.py"
    )


def test_every_public_name_has_a_docstring():
    public_objects = {}
    for module in hb, hb.plot, hb.dask:
        public_objects[module.__name__] = module
        for name, value in REFERENCE["list_public_names"](module).items():
            public_objects[f"{module.__name__}.{name}"] = value
            if inspect.isclass(value):
                members = REFERENCE["list_members"](value)
                public_objects |= {f"{name}.{key}": member for key, member in members.items()}
    assert {"Model.shap_values", "Model.n_trees", "AdaBoostRegressor.fit"} <= set(public_objects)
    # A dataclass without a docstring gets its signature as `__doc__`.
    docstrings = {name: value.__doc__ or "" for name, value in public_objects.items()}
    assert [name for name, text in docstrings.items() if re.match(r"$|\w+\(", text)] == []


@pytest.mark.parametrize(
    "name", [name for name in hb.__all__ if name.endswith(tuple(REFERENCE["ROLES"]))]
)
def test_estimator_docstring_lists_every_parameter(name):
    estimator_class = getattr(hb, name)
    entries = re.findall(r"^ *(\w+(?:, \w+)*) : ", estimator_class.__doc__, re.MULTILINE)
    assert set(estimator_class().get_params()) <= set(", ".join(entries).split(", "))


def test_benchmark_page_is_rendered_from_the_results_file(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    render = runpy.run_path(str(ROOT / "bench/render.py"))
    page_text = PAGE_TEXTS["docs/benchmark.md"]
    results = json.loads(render["RESULTS_PATH"].read_text("utf-8"))
    assert page_text == render["render_page"](results), "run bench/render.py"
    assert len(page_text.splitlines()) < 200
