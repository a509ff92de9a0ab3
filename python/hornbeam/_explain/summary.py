"""The model summary that `Model.describe` returns."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from hornbeam import _core
from hornbeam._core import ColumnType, PredictionType
from hornbeam._explain.formatting import escape_unprintable
from hornbeam._explain.importances import compute_split_importances
from hornbeam._model.base import ModelBase
from hornbeam._model.derived_features import list_derived_features

_MAX_SHOWN_COLUMNS = 10
_MAX_SHOWN_CLASSES = 8
_GAIN_HEADING = "Fraction of gain"
_COLUMN_TYPE_NAMES = {
    ColumnType.number: "number",
    ColumnType.text: "text",
    ColumnType.local_time: "time",
    ColumnType.instant: "time",
    ColumnType.duration: "duration",
    ColumnType.time_of_day: "time of day",
    ColumnType.empty: "always missing",
}
_TASKS_BY_PREDICTION_TYPE = {
    PredictionType.ranking: "ranking",
    PredictionType.hazard: "survival, as a relative hazard",
    PredictionType.survival_time: "survival, as a time",
}
_REGRESSION_TASKS_BY_LINK = {
    _core.Link.exp: "regression through a logarithm",
    _core.Link.ascending: "quantile regression",
    _core.Link.logistic: "regression of fractions",
    _core.Link.normal: "regression with a standard deviation",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """An overview of a model, from `Model.describe`. It displays as text, or as HTML in a notebook.

    Attributes
    ----------
    facts : dict of str
        The task, column count, size and any evaluation results, by heading.
    top_columns : list of tuple
        The name, type and fraction of the total split gain of up to 10 most important columns.
    """

    __module__ = "hornbeam"

    facts: dict[str, str]
    top_columns: list[tuple[str, str, float]]

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 1
        lines = [
            f"{heading + ':':<{width}} {escape_unprintable(text)}"
            for heading, text in self.facts.items()
        ]
        if self.top_columns:
            lines += ["", _GAIN_HEADING]
        for name, type_name, fraction in self.top_columns:
            lines.append(f"{fraction:6.1%}  {escape_unprintable(name)} ({type_name})")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        field_rows = "".join(_format_html_row("td", *field) for field in self.facts.items())
        header = _format_html_row("th", "Column", "Type", _GAIN_HEADING)
        column_rows = "".join(
            _format_html_row("td", name, type_name, f"{fraction:.1%}")
            for name, type_name, fraction in self.top_columns
        )
        return f"<table>{field_rows}</table><table>{header}{column_rows}</table>"


def _format_html_row(tag: str, *texts: str) -> str:
    from html import escape

    # These classes stop a notebook from rendering text between dollar signs as LaTeX.
    start_tag = f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align: left">'
    cells = (f"{start_tag}{escape(escape_unprintable(text))}</{tag}>" for text in texts)
    return f"<tr>{''.join(cells)}</tr>"


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def get_evaluation_dataset(model: ModelBase) -> str:
    """Return the name of the rows on which the fit evaluated its metrics, such as "validation"."""
    evaluations = model._core.structure.evaluations
    return evaluations[0].dataset_name if evaluations else "training"


def make_summary(model: ModelBase) -> Summary:
    structure, schema = model._core.structure, model._schema
    text_columns = {text.column for text in schema.derived.texts}
    vocabularies = {i: item for i, item in schema.vocabularies.items() if i not in text_columns}
    fields = {
        "Task": _describe_task(model),
        "Columns": f"{schema.n_columns:,}",
        "Size": _describe_size(model._core),
    }
    if structure.requires_offsets:
        fields["Task"] += ", with offsets"
    if vocabularies:
        fields["Columns"] += f", of which {len(vocabularies):,} categorical"
    if description := _describe_derived_features(model):
        fields["Derived features"] = description
    for result in structure.evaluations:
        fields[f"{result.dataset_name.capitalize()} {result.metric}"] = f"{result.value:.5g}"

    def describe_column_type(name: str) -> str:
        index = model._get_column_index(name)
        if index in text_columns:
            return "free text"
        if index in vocabularies:
            return _format_count(len(vocabularies[index].values), "category", "categories")
        return _COLUMN_TYPE_NAMES[schema.get_column_type(index)]

    top_gains = islice(compute_split_importances(model, "gain").items(), _MAX_SHOWN_COLUMNS)
    top_columns = [(name, describe_column_type(name), gain) for name, gain in top_gains if gain > 0]
    return Summary(fields, top_columns)


def _describe_derived_features(model: ModelBase) -> str:
    """Return the number of calendar and text features by source, or "" if there are none."""
    counts = Counter(
        " and ".join(map(model._get_column_name, feature.columns))
        for feature in list_derived_features(model._schema)
    )
    texts = [f"{count:,} from {source}" for source, count in counts.items()]
    return ", ".join(texts[:_MAX_SHOWN_COLUMNS] + ["..."] * (len(texts) > _MAX_SHOWN_COLUMNS))


def _describe_size(core: _core.Model) -> str:
    trees = [core.structure.get_tree(index) for index in range(core.n_trees)]
    aggregation = core.structure.aggregation.name.replace("_", " ")
    tree_count = _format_count(len(trees), "tree", "trees")
    leaf_count = _format_count(sum(tree.n_leaves for tree in trees), "leaf", "leaves")
    max_depth = max((tree.depth for tree in trees), default=0)
    return f"the {aggregation} of {tree_count}, with {leaf_count}, up to {max_depth} deep"


def _describe_task(model: ModelBase) -> str:
    structure, n_outputs = model._core.structure, model._core.n_outputs
    if structure.prediction_type in _TASKS_BY_PREDICTION_TYPE:
        return _TASKS_BY_PREDICTION_TYPE[structure.prediction_type]
    if not model._classes:
        task = _REGRESSION_TASKS_BY_LINK.get(structure.link, "regression")
        return f"{task}, {n_outputs:,} outputs" if n_outputs > 1 else task
    if len(model._classes) > 1:
        return f"classification, {len(model._classes):,} targets"
    labels = model._classes[0].tolist()
    label_list = ", ".join(map(repr, labels[:_MAX_SHOWN_CLASSES]))
    if len(labels) > _MAX_SHOWN_CLASSES:
        label_list += ", ..."
    return f"classification, {_format_count(len(labels), 'class', 'classes')}: {label_list}"
