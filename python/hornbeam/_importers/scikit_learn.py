"""Import of scikit-learn models.

scikit-learn sends ties to the left child and, except in HistGradientBoosting, rounds inputs
to float32.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._core import Aggregation, Link
from hornbeam._data.arrays import Array
from hornbeam._importers import common
from hornbeam._importers.builder import CategorySets, ModelHeader, SourceTree

_TREE_CLASSES = (DecisionTreeClassifier, DecisionTreeRegressor)
# The link, and the factor that raw scores are multiplied by before it is applied.
_LINKS = {
    "IdentityLink": (Link.identity, 1),
    "LogLink": (Link.exp, 1),
    "LogitLink": (Link.sigmoid, 1),
    "HalfLogitLink": (Link.sigmoid, 2),
    "MultinomialLogit": (Link.softmax, 1),
}
_HASH_SPLIT_KIND = 2  # The `split_kind` of an extra tree's random categorical split.


def _get_categories(source: Any) -> dict[int, list[Any]]:
    """Return each categorical column's values other than NaN, in the order of their codes."""
    if getattr(source, "is_categorical_", None) is None:
        return {}
    encoder = source._preprocessor.transformers_[0][1]
    columns = np.flatnonzero(source.is_categorical_).tolist()
    return {
        column: [value for value in values if value == value]
        for column, values in zip(columns, encoder.categories_, strict=True)
    }


def _make_builder(
    source: Any, base_scores: Any, link: Link, **header_fields: Any
) -> _core.ModelBuilder:
    classes = source.classes_ if is_classifier(source) else []
    names = list(getattr(source, "feature_names_in_", ()))
    header = ModelHeader(
        source.n_features_in_,
        names,
        list(base_scores),
        link,
        list(map(common.as_labels, classes if isinstance(classes, list) else [classes])),
        matches_by_position=common.is_positional(names),
        **header_fields,
    )
    builder = _core.ModelBuilder(header)
    for column, values in _get_categories(source).items():
        common.set_categories(builder, column, values)
    return builder


def _compute_hash_sides(seeds: Array, codes: Array) -> Array:
    """Return whether an extra tree sends each category left: the low bit of its lowbias32 hash."""
    mixed = seeds.astype(np.uint32) ^ codes.astype(np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return np.asarray((mixed ^ mixed >> 16) & 1, bool)


def _read_category_sets(tree: Any) -> CategorySets | None:
    nodes = np.flatnonzero((getattr(tree, "split_kind", 0) > 0) & (tree.children_left >= 0))
    if not len(nodes):
        return None
    counts = tree._n_categories[tree.feature[nodes]]
    code_splits = np.repeat(np.arange(len(nodes)), counts)
    codes = np.arange(len(code_splits)) - (np.cumsum(counts) - counts)[code_splits]
    words = tree.__getstate__()["nodes"]["left_cat_bitset"][nodes]
    goes_left = np.where(
        tree.split_kind[nodes][code_splits] == _HASH_SPLIT_KIND,
        _compute_hash_sides(words[code_splits, 0], codes),
        words[code_splits, codes // 32 % words.shape[1]] >> codes % 32 & 1 == 1,
    )
    return CategorySets(nodes, nodes[code_splits[goes_left]], codes[goes_left])


def _add_tree(
    builder: _core.ModelBuilder, tree: Any, values: Array, columns: Any = None, **tree_fields: Any
) -> None:
    """Add a `sklearn.tree._tree.Tree`. `columns` is the feature subset that it was fitted on."""
    left, right = tree.children_left, tree.children_right
    impurity = tree.impurity * tree.weighted_n_node_samples
    source_tree = SourceTree(
        left=left,
        right=right,
        columns=tree.feature if columns is None else columns[np.maximum(tree.feature, 0)],
        thresholds=tree.threshold,
        missing_left=tree.missing_go_to_left,
        values=values,
        covers=tree.weighted_n_node_samples,
        gains=impurity - impurity[left] - impurity[right],
        category_sets=_read_category_sets(tree),
        **tree_fields,
    )
    builder.add_tree(source_tree)


def _get_node_values(tree: Any) -> Array:
    """Return each node's regression values or class probabilities, concatenated over targets."""
    return np.hstack(
        [tree.value[:, target, :n_classes] for target, n_classes in enumerate(tree.n_classes)]
    )


def _get_member_trees(source: Any) -> list[Any]:
    """Return the trees of a meta-estimator, and raise if its members are not plain trees."""
    for member in source.estimators_:
        if not (
            isinstance(member, _TREE_CLASSES) and common.uses_library_predict("sklearn", member)
        ):
            raise ValueError(f"its estimator, {type(member).__name__}, is not a decision tree")
        if getattr(member, "is_categorical_", None) is not None:
            raise ValueError(
                "its trees have categorical_features, and each encodes them differently"
            )
    return [member.tree_ for member in source.estimators_]


def _make_averaging_builder(source: Any, n_outputs: int) -> _core.ModelBuilder:
    base_scores = np.zeros(n_outputs)
    return _make_builder(
        source, base_scores, Link.identity, aggregation=Aggregation.mean, rounds_to_float32=True
    )


def _import_forest(source: Any) -> _core.Model:
    """Import a forest, or a decision tree as a forest of one."""
    trees = [member.tree_ for member in getattr(source, "estimators_", [source])]
    builder = _make_averaging_builder(source, sum(trees[0].n_classes))
    for tree in trees:
        _add_tree(builder, tree, _get_node_values(tree))
    return builder.build()


def _import_bagging(source: Any) -> _core.Model:
    # Bagging predicts with the first n_estimators members, and divides by that parameter.
    trees = _get_member_trees(source)[: source.n_estimators]
    if len(trees) < source.n_estimators:
        raise ValueError(f"n_estimators={source.n_estimators}, but it has {len(trees)} estimators")
    n_outputs = source.n_classes_ if is_classifier(source) else trees[0].n_outputs
    builder = _make_averaging_builder(source, n_outputs)
    for tree, member, columns in zip(
        trees, source.estimators_, source.estimators_features_, strict=False
    ):
        # A member's classes_ are indices into the ensemble's, and its sample can lack some.
        values = np.zeros((tree.node_count, n_outputs))
        values[:, getattr(member, "classes_", slice(None))] = _get_node_values(tree)
        _add_tree(builder, tree, values, columns)
    return builder.build()


def _import_adaboost_classifier(source: Any) -> _core.Model:
    trees, n_classes = _get_member_trees(source), source.n_classes_
    if n_classes < 2 or getattr(source, "algorithm", None) == "SAMME.R":
        raise ValueError("only SAMME, with at least two classes, is supported")
    # Row i has the raw scores of a vote for class i, scaled to match scikit-learn's probabilities.
    if n_classes == 2:
        link, votes = Link.sigmoid, np.array([[-2.0], [2.0]])
    else:
        link, votes = Link.softmax, (n_classes * np.eye(n_classes) - 1) / (n_classes - 1) ** 2
    builder = _make_builder(source, np.zeros(votes.shape[1]), link, rounds_to_float32=True)
    weights = source.estimator_weights_ / source.estimator_weights_.sum()
    for tree, weight in zip(trees, weights, strict=False):
        _add_tree(builder, tree, weight * votes[_get_node_values(tree).argmax(axis=1)])
    return builder.build()


def _import_adaboost_regressor(source: Any) -> _core.Model:
    trees = _get_member_trees(source)
    builder = _make_builder(
        source, [0], Link.identity, aggregation=Aggregation.weighted_median, rounds_to_float32=True
    )
    # If the first tree is no better than random, it is the only tree and has weight 0.
    for tree, weight in zip(trees, source.estimator_weights_, strict=False):
        _add_tree(builder, tree, _get_node_values(tree), weight=weight if len(trees) > 1 else 1)
    return builder.build()


def _get_link_and_scale(source: Any) -> tuple[Link, int]:
    """Return the entry of `_LINKS` for the loss of a boosting estimator."""
    if (name := type(source._loss.link).__name__) not in _LINKS:
        raise ValueError(f"its loss has the link {name}, which is not supported")
    return _LINKS[name]


def _import_gradient_boosting(source: Any) -> _core.Model:
    init = source.init_
    link, scale = _get_link_and_scale(source)
    is_dummy = isinstance(init, DummyClassifier | DummyRegressor) and init.strategy != "stratified"
    if not (is_dummy or init == "zero"):
        raise ValueError(f"its init is a {type(init).__name__}, but only constants are supported")
    base_scores = (
        scale * source._raw_predict_init(np.zeros((1, source.n_features_in_), np.float32))[0]
    )
    if link == Link.sigmoid:
        base_scores += sys.float_info.min  # A raw score of 0 predicts the second class.
    builder = _make_builder(
        source, base_scores, link, trees_per_round=len(base_scores), rounds_to_float32=True
    )
    for (_, output), member in np.ndenumerate(source.estimators_):
        values = scale * source.learning_rate * _get_node_values(member.tree_)
        _add_tree(builder, member.tree_, values, first_output=output)
    return builder.build()


def _import_histogram_boosting(source: Any) -> _core.Model:
    link, scale = _get_link_and_scale(source)
    base_scores = scale * source._baseline_prediction.ravel()
    builder = _make_builder(source, base_scores, link, trees_per_round=len(base_scores))
    columns = np.arange(source.n_features_in_)
    if source.is_categorical_ is not None:  # Its preprocessor moves these columns to the front.
        columns = np.argsort(~source.is_categorical_, kind="stable")
    categories = _get_categories(source)
    for trees in source._predictors:
        for output, tree in enumerate(trees):
            nodes = tree.nodes
            is_split = nodes["is_leaf"] == 0
            categorical_nodes = np.flatnonzero(is_split & (nodes["is_categorical"] != 0))
            words = tree.raw_left_cat_bitsets[nodes["bitset_idx"][categorical_nodes]]
            code_splits, codes = np.nonzero(common.unpack_bits(words))
            split_columns = columns[nodes["feature_idx"]]
            sets = CategorySets(categorical_nodes, categorical_nodes[code_splits], codes)
            source_tree = SourceTree(
                left=np.where(is_split, nodes["left"].astype(np.int64), -1),
                right=np.where(is_split, nodes["right"].astype(np.int64), -1),
                columns=split_columns,
                thresholds=nodes["num_threshold"],
                missing_left=nodes["missing_go_to_left"],
                values=scale * nodes["value"],
                covers=nodes["count"],
                gains=nodes["gain"],
                category_sets=common.drop_unreachable_codes(sets, split_columns, categories),
                first_output=output,
            )
            builder.add_tree(source_tree)
    return builder.build()


def _get_estimator_classes(family: str) -> tuple[Any, ...]:
    return tuple(getattr(ensemble, family + suffix) for suffix in ("Classifier", "Regressor"))


_IMPORTERS: list[tuple[Any, Callable[[Any], _core.Model]]] = [
    (_TREE_CLASSES, _import_forest),
    (_get_estimator_classes("RandomForest") + _get_estimator_classes("ExtraTrees"), _import_forest),
    (_get_estimator_classes("Bagging"), _import_bagging),
    (ensemble.AdaBoostClassifier, _import_adaboost_classifier),
    (ensemble.AdaBoostRegressor, _import_adaboost_regressor),
    (_get_estimator_classes("GradientBoosting"), _import_gradient_boosting),
    (_get_estimator_classes("HistGradientBoosting"), _import_histogram_boosting),
]


def import_object(source: Any, data: Any) -> _core.Model:
    """Import a fitted estimator. `data` is unused, since scikit-learn records all categories."""
    for classes, import_estimator in _IMPORTERS:
        if isinstance(source, classes):
            check_is_fitted(source)
            return import_estimator(source)
    raise TypeError(
        f"cannot import a {type(source).__name__}: it is not one of scikit-learn's trees, "
        "forests or boosters. For a pipeline or a search, pass the estimator that it contains"
    )
