"""Writes reference.md from the package's signatures and docstrings."""

import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import hornbeam as hb

FAMILIES = {
    "DecisionTree": "trees.md",
    "RandomForest": "forests.md",
    "ExtraTrees": "forests.md",
    "AdaBoost": "adaboost.md",
    "GradientBoosting": "boosting.md",
}
ROLES = {"Classifier": "C", "Regressor": "R", "Ranker": "K"}

PAGE = """\
# Python reference

Every public name, after `import hornbeam as hb`. `help()` on any of them says more.
`python docs/make_reference.py` writes this page.

## Estimators

Each family has a `…Classifier` (C) and a `…Regressor` (R), and there is a `GradientBoostingRanker`
(K). Letters mark what only some have. A family's page gives the meanings and the fitted attributes,
and [Defaults](defaults.md) what boosting makes of `"auto"`.

### Parameters and their defaults

All are given by keyword, though a forest's `n_estimators` may come first.

{parameters}

### Methods

Those that scikit-learn has take its arguments, and boosting's predictions and scores also an
[`offset`](losses.md#offsets). The estimators have its `get_params`, `set_params` and
metadata routing.

{methods}

{fits}

## Functions

{functions}

## `hb.Model`

See [The model](model.md), [Explaining a model](explaining.md) and [Export](export.md).

{model}

## Other classes

You make the first two, to [control a run](training.md). The rest are results.

{classes}

## `hb.plot`

See [Pictures](explaining.md#pictures).

{plot}

## `hb.dask`

See [Dask](dask.md).

{dask}
"""


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that are Hornbeam's own."""
    return {
        name: getattr(kind, name)
        for base in kind.__mro__
        if base.__module__.startswith("hornbeam")
        for name, member in vars(base).items()
        if hasattr(member, "__get__") and not name.startswith(("_", "set_"))
    }


def code(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def call(name: str, function: Any) -> str:
    if isinstance(function, property):
        return f"`{name}`"
    words = []
    for one in inspect.signature(function).parameters.values():
        words += ["*"] * (one.kind == one.KEYWORD_ONLY and "*" not in words)
        words.append(one.name if one.default is one.empty else f"{one.name}={code(one.default)}")
    return f"`{name}({', '.join(word for word in words if word != 'self')})`"


def summary(thing: Any) -> str:
    return " ".join(thing.__doc__.split("\n\n")[0].split())


def table(head: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def calls(things: dict[str, Any]) -> str:
    return table(["Name", "Summary"], ((call(*one), summary(one[1])) for one in things.items()))


def roles_of(family: str) -> dict[str, type]:
    names = {letter: family + role for role, letter in ROLES.items()}
    return {letter: getattr(hb, name) for letter, name in names.items() if name in hb.__all__}


def by_family(heading: str, cells_of: Callable[[type], dict[str, str]]) -> str:
    """A row for each name that any estimator has, and a column for each family."""
    found = {f: {role: cells_of(kind) for role, kind in roles_of(f).items()} for f in FAMILIES}

    def cell(name: str, roles: dict[str, dict[str, str]]) -> str:
        owners = defaultdict(list)
        for role in (role for role in roles if name in roles[role]):
            owners[roles[role][name]].append(role)
        return "; ".join(
            text if len(some) == len(roles) else f"{text} ({', '.join(some)})"
            for text, some in owners.items()
        )

    names = sorted({name for roles in found.values() for cells in roles.values() for name in cells})
    head = [heading, *(f"[`{family}`]({page})" for family, page in FAMILIES.items())]
    return table(head, ([f"`{n}`", *(cell(n, roles) for roles in found.values())] for n in names))


def fits() -> str:
    owners = defaultdict(list)
    for family in FAMILIES:
        for kind in roles_of(family).values():
            owner = kind.__name__ if kind is hb.GradientBoostingRanker else family
            owners[call("fit", kind.fit)].append(f"`{owner}`")
    rows = ((", ".join(dict.fromkeys(some)), fit) for fit, some in owners.items())
    return table(["Family", "Fit"], rows)


def classes(kinds: dict[str, type]) -> str:
    def row(name: str, kind: type) -> list[str]:
        parts = [f"`{field}`" for field in inspect.get_annotations(kind)]
        parts += [call(*one) for one in members(kind).items()]
        title = call(name, kind) if name in made else f"`{name}`"
        return [title, summary(kind), ", ".join(parts)]

    made = {"Dataset": hb.Dataset, "Metric": hb.Metric}
    return table(["Class", "Summary", "Members"], (row(*one) for one in (made | kinds).items()))


def public(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def page() -> str:
    others = {name: one for name, one in public(hb).items() if not name.endswith(tuple(ROLES))}
    kinds = {name: one for name, one in others.items() if inspect.isclass(one)}
    return PAGE.format(
        parameters=by_family(
            "Parameter", lambda kind: {n: f"`{code(v)}`" for n, v in kind().get_params().items()}
        ),
        methods=by_family("Name", lambda kind: dict.fromkeys([*members(kind), "score"], "✓")),
        fits=fits(),
        functions=calls({name: one for name, one in others.items() if name not in kinds}),
        model=calls(members(kinds.pop("Model"))),
        classes=classes(kinds),
        plot=calls(public(hb.plot)),
        dask=calls(public(hb.dask)),
    )


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
