"""The explanation methods of `Model`.

Each imports its implementation from `hornbeam._explain` when called, so that a program that only
predicts starts faster.
"""

from typing import TYPE_CHECKING, Any, Literal

from hornbeam._data.arrays import FloatArray
from hornbeam._model.base import ModelBase

if TYPE_CHECKING:
    from hornbeam import Explanation, Importances, InferencePath, Metric, PartialDependence, Summary


class ExplainMixin(ModelBase):
    """Feature importances, SHAP values, partial dependence and tree inspection."""

    def describe(self) -> "Summary":
        """Return a `Summary` of the task, size, evaluation results and most important features."""
        from hornbeam._explain.summary import make_summary

        return make_summary(self)

    def importances(self, kind: Literal["gain", "count"] = "gain") -> "Importances":
        """Compute feature importances from the trees' splits.

        Parameters
        ----------
        kind : {"gain", "count"}, default="gain"
            Whether to measure a feature's fraction of the total split gain, or the number of splits
            that use it.

        Returns
        -------
        Importances
            A score for each feature.
        """
        from hornbeam._explain.importances import compute_split_importances

        return compute_split_importances(self, kind)

    def shap_importances(self, X: Any, *, n_jobs: int | None = None) -> "Importances":
        """Compute each feature's mean absolute SHAP value, summed over the outputs.

        Parameters
        ----------
        X, n_jobs
            See `Model`.

        Returns
        -------
        Importances
            A score for each feature.
        """
        from hornbeam._explain.importances import compute_shap_importances

        return compute_shap_importances(self, X, n_jobs)

    def permutation_importances(
        self,
        X: Any,
        y: Any,
        *,
        columns: Any = None,
        metric: "str | Metric | None" = None,
        n_repeats: int = 5,
        sample_weight: Any = None,
        offset: Any = None,
        qid: Any = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> "Importances":
        """Compute how much a metric worsens when each feature is permuted across the rows.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The true targets.
        columns : list, dict or None, default=None
            The columns to permute, as names or indices. An item that is itself a list is a group of
            columns to permute together, and a dict names each item. None means every column.
        metric : str, Metric or None, default=None
            "log_loss" or "accuracy" for classification, "rmse" or "mae" for regression,
            "concordance" for survival, and "ndcg@10" or another cutoff for ranking. None means the
            first of these for the task. A model of several quantiles requires a `Metric`.
        n_repeats : int, default=5
            The number of permutations of each column, at least 1.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            Non-negative row weights for the metric.
        qid : array-like of shape (n_rows,) or None, default=None
            Each row's query. It is required for a ranker, and must be None for other models.
        random_state : int, default=0
            The seed of the permutations, at least 0.

        Returns
        -------
        Importances
            A score for each column or group, with the score of each repeat.
        """
        from hornbeam._explain.permutation import compute_permutation_importances

        weighted_table = self._read_weighted_table(X, sample_weight, offset)
        return compute_permutation_importances(
            self,
            weighted_table,
            y,
            columns=columns,
            metric=metric,
            n_repeats=n_repeats,
            qid=qid,
            random_state=random_state,
            n_jobs=n_jobs,
        )

    @property
    def expected_value(self) -> float | FloatArray:
        """The base value of SHAP: the cover-weighted mean raw score, for each output."""
        from hornbeam._explain.shap import get_expected_value

        return get_expected_value(self)

    def shap_values(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> FloatArray:
        """Compute each feature's contribution to each row's raw scores.

        Parameters
        ----------
        X, n_jobs
            See `Model`.
        background : table or None, default=None
            If None, the values are path-dependent, and a split on several columns divides its
            contribution among them by a heuristic. With a table, they are interventional Shapley
            values. Those are exact, unless the model has oblique splits and over 8 columns; then
            they are sampled to a relative L1 error of 2%.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The SHAP values. A row's values sum to `predict_raw`, without any offset, minus
            `expected_value` or the mean raw score of `background`.
        """
        from hornbeam._explain.shap import compute_shap_values

        return compute_shap_values(self, X, background, n_jobs)

    def shap_interaction_values(self, X: Any, *, n_jobs: int | None = None) -> FloatArray:
        """Compute the SHAP interaction value of each pair of features.

        Parameters
        ----------
        X, n_jobs
            See `Model`.

        Returns
        -------
        ndarray of shape (n_rows, n_features, n_features), with a last axis for several outputs
            Summing over either feature axis gives `shap_values(X)`.
        """
        from hornbeam._explain.shap import compute_interaction_values

        return compute_interaction_values(self, X, n_jobs)

    def explain(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> "Explanation":
        """Compute SHAP values, with the base value, names and feature values that a plot needs.

        Parameters
        ----------
        X, background, n_jobs
            See `shap_values`.

        Returns
        -------
        Explanation
            The input of `hornbeam.plot.contributions`.
        """
        from hornbeam._explain.shap import make_explanation

        return make_explanation(self, X, background, n_jobs)

    def partial_dependence(
        self,
        X: Any,
        columns: Any,
        *,
        resolution: int | None = None,
        per_row: bool = False,
        raw: bool = False,
        method: Literal["rows", "covers"] = "rows",
        sample_weight: Any = None,
        offset: Any = None,
        n_jobs: int | None = None,
    ) -> "PartialDependence":
        """Compute the mean prediction for `X` with one or two columns set to each point of a grid.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.
        columns : str, int, list of two, or dict
            The columns, as names or indices. A dict maps each to its grid values, or to None to
            choose them from `X`.
        resolution : int or None, default=None
            The maximum number of grid values to choose for a column, at least 2. None means 100 for
            one column, and 20 each for two.
        per_row : bool, default=False
            Whether to also return each row's individual conditional expectation (ICE) curve.
        raw : bool, default=False
            Whether to average raw scores instead of predicted values or probabilities.
        method : {"rows", "covers"}, default="rows"
            "rows" averages over the rows of `X`. "covers" weights each tree's branches by their
            training covers, and uses `X` only to choose the grid.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            Non-negative row weights for the mean.

        Returns
        -------
        PartialDependence
            The grid and the predictions on it.
        """
        from hornbeam._explain.dependence import compute_partial_dependence

        weighted_table = self._read_weighted_table(X, sample_weight, offset)
        return compute_partial_dependence(
            self,
            weighted_table,
            columns,
            resolution=resolution,
            per_row=per_row,
            raw=raw,
            method=method,
            n_jobs=n_jobs,
        )

    def inference_path(self, row: Any, tree: int = 0) -> "InferencePath":
        """Return the decision path of one row from the root of a tree to its leaf.

        Parameters
        ----------
        row : dict, one-dimensional array, or table with one row
            The feature values.
        tree : int, default=0
            The tree index, from 0 to `n_trees - 1`.

        Returns
        -------
        InferencePath
            The splits on the path, and the leaf.
        """
        from hornbeam._explain.trees import make_inference_path

        return make_inference_path(self, row, tree)

    def tree_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """Format one tree as indented text, with a line for each branch.

        Parameters
        ----------
        tree : int, default=0
            The tree index, from 0 to `n_trees - 1`.
        max_depth : int or None, default=None
            The number of levels to show, at least 1. None means all.

        Returns
        -------
        str
            The text.
        """
        from hornbeam._explain.trees import format_tree_text

        return format_tree_text(self, tree, max_depth)

    def node_table(self, tree: int | None = None) -> dict[str, Any]:
        """Return a table of tree nodes, as a dict of columns that data frame libraries accept.

        Parameters
        ----------
        tree : int or None, default=None
            The tree index, from 0 to `n_trees - 1`. None means all trees.

        Returns
        -------
        dict
            Every node has `tree`, `node`, `parent` (-1 for a root), `depth`, `branch` (the
            condition that leads to it) and `cover`. A split has `columns`, `threshold` and `gain`.
            A leaf has `leaf` (its index, which is -1 for a split), `output` (the first raw score
            that it adds to) and `value` (a list if leaves have several values).
        """
        from hornbeam._explain.trees import make_node_table

        return make_node_table(self, tree)
