"""Brute-force Shapley values, and the documented rule that divides them among columns."""

import itertools
import math
import struct

import model_file
import numpy as np


def compute_interventional_values(model, rows, background, columns=None):
    """Return rows x columns x outputs, from the predictions for every coalition of `columns`.

    The other columns must have the same values in all of `rows` and `background`.
    """
    columns = np.arange(rows.shape[1]) if columns is None else np.array(columns)
    count, coalitions = len(columns), np.arange(2 ** len(columns))
    is_present = np.zeros((len(coalitions), 1, rows.shape[1]), bool)
    is_present[:, 0, columns] = coalitions[:, None] >> np.arange(count) & 1
    weights = np.array([1 / count / math.comb(count - 1, size) for size in range(count)])
    values = np.zeros((*rows.shape, model._core.n_outputs))
    for row, row_values in zip(rows, values, strict=True):
        hybrids = np.where(is_present, row, background).reshape(-1, rows.shape[1])
        scores = model.predict_raw(hybrids).reshape(len(coalitions), len(background), -1).mean(1)
        for bit, column in enumerate(columns):
            without = coalitions[~is_present[:, 0, column]]
            sizes = is_present[without, 0].sum(axis=1)
            row_values[column] = weights[sizes] @ (scores[without + 2**bit] - scores[without])
    return values


class PathDependentGame:
    """The path-dependent game. A player is a set of one or two columns, or a projection."""

    def __init__(self, model):
        self.forest = forest = model_file.read_forest(model)
        self.nodes = [node for _, root in forest.trees for node in root.list_nodes()]
        self.players = list(dict.fromkeys(self.get_player(n) for n in self.nodes if n.children))
        self.weight = 1 / len(forest.trees) if forest.aggregation == model_file.MEAN else 1
        section = model_file.split_sections(model_file.to_bytes(model)).get(b"scal", b"")
        self.moments = {
            column: moments for column, *moments in struct.iter_unpack("<Idd", section[4:])
        }
        # The fraction of each column and derived feature that belongs to each column.
        column_indices = np.arange(forest.n_columns)
        sources = [*column_indices[:, None], *forest.derived.list_source_columns()]
        self.credits = np.array([np.isin(column_indices, item) / len(item) for item in sources])

    def get_player(self, node):
        if node.terms is not None:
            return tuple(node.terms)
        return frozenset(self.forest.get_source_columns(node.feature))

    def _sum_trees(self, evaluate_tree, shape=()):
        sums = np.zeros((*shape, len(self.forest.base_scores)))
        for first_output, root in self.forest.trees:
            values = evaluate_tree(root)
            sums[..., first_output : first_output + values.shape[-1]] += values
        return sums * self.weight

    def compute_coalition_values(self, X):
        """Return coalitions x rows x outputs. The index of a coalition is a bit mask of players."""
        coalitions, X = np.arange(2 ** len(self.players)), self.forest.append_features(X)

        def compute_mean(node):
            if not node.children:
                return np.broadcast_to(node.value, (len(coalitions), len(X), len(node.value)))
            child_values = np.array([compute_mean(child) for child in node.children])
            present_values = child_values[node.compute_branches(X), :, np.arange(len(X))].swapaxes(
                0, 1
            )
            absent_values = np.average(child_values, 0, [child.cover for child in node.children])
            is_present = coalitions >> self.players.index(self.get_player(node)) & 1
            return np.where(is_present[:, None, None], present_values, absent_values)

        return self._sum_trees(compute_mean, (len(coalitions), len(X)))

    def _average_differences(self, coalition_values, player_indices):
        """Return the Shapley value of one player, or the interaction index of two."""
        other_count, total = len(self.players) - len(player_indices), 0
        for coalition in range(len(coalition_values)):
            if not any(coalition >> i & 1 for i in player_indices):
                for bits in itertools.product([0, 1], repeat=len(player_indices)):
                    extended = coalition + sum(
                        bit << i for bit, i in zip(bits, player_indices, strict=True)
                    )
                    sign = (-1) ** bits.count(0)
                    total += (
                        sign
                        * coalition_values[extended]
                        / (other_count + 1)
                        / math.comb(other_count, coalition.bit_count())
                    )
        return total

    def _compute_deviations(self, player, X):
        node = next(n for n in self.nodes if n.children and self.get_player(n) == player)
        X = self.forest.derived.append_features(X)
        deviations, center = np.zeros(X.shape), 0
        for column, weight in player:
            mean = self.moments[column][0]
            deviations[:, column] = weight * (node.read_term_values(X, column) - mean)
            center += weight * mean
        return deviations, center

    def _compute_fractions(self, player, X):
        """Return each column's fraction of the attribution of `player`, as rows x columns."""
        if isinstance(player, frozenset):
            sizes = np.tile(np.isin(range(self.forest.n_columns), list(player)), (len(X), 1))
        else:
            sizes = np.abs(self._compute_deviations(player, X)[0])
            is_nonfinite = ~np.isfinite(sizes)
            sizes = np.where(is_nonfinite.any(axis=1, keepdims=True), is_nonfinite, sizes)
            sizes = sizes @ self.credits
        return sizes / sizes.sum(axis=1, keepdims=True)

    def _reallocate_cancelled_terms(self, player, X):
        """Return the zero-sum transfers between projection terms of opposite sign."""
        deviations, center = self._compute_deviations(player, X)
        deviations[~np.isfinite(deviations).all(axis=1)] = 0
        high, low = (
            center + clip_function(deviations, 0).sum(axis=1)
            for clip_function in (np.maximum, np.minimum)
        )

        def compute_mean(node):
            covers = [child.cover for child in node.children]
            return (
                np.average(list(map(compute_mean, node.children)), 0, covers)
                if covers
                else np.array(node.value)
            )

        def compute_step_change(root):
            total = np.zeros((len(X), len(compute_mean(root))))
            for node in root.list_nodes():
                if node.children and self.get_player(node) == player:
                    step = (
                        (compute_mean(node.children[1]) - compute_mean(node.children[0]))
                        * node.cover
                        / root.cover
                    )
                    total += np.outer((low <= node.threshold) & (node.threshold < high), step)
            return total

        linear = deviations @ self.credits / np.maximum(high - low, 1e-300)[:, None]
        transfers = linear - linear.sum(axis=1, keepdims=True) * self._compute_fractions(player, X)
        return transfers[:, :, None] * self._sum_trees(compute_step_change, (len(X),))[:, None]

    def compute_shap_values(self, X):
        """Return the SHAP values, as rows x columns x outputs."""
        coalition_values, total = self.compute_coalition_values(X), 0
        for i, player in enumerate(self.players):
            attribution = self._average_differences(coalition_values, [i])
            total += self._compute_fractions(player, X)[:, :, None] * attribution[:, None]
            total += self._reallocate_cancelled_terms(player, X) if isinstance(player, tuple) else 0
        return total

    def compute_interactions(self, X):
        coalition_values, values = self.compute_coalition_values(X), self.compute_shap_values(X)
        total = np.zeros((len(X), self.forest.n_columns, *values.shape[1:]))
        fractions = [self._compute_fractions(player, X) for player in self.players]
        for i, j in itertools.combinations(range(len(self.players)), 2):
            pair_values = np.einsum(
                "ra,rb,rk->rabk",
                fractions[i],
                fractions[j],
                self._average_differences(coalition_values, [i, j]),
            )
            total += (pair_values + pair_values.swapaxes(1, 2)) / 2
        diagonal = np.arange(self.forest.n_columns)
        total[:, diagonal, diagonal] += values - total.sum(axis=2)
        return total
