"""Compares a tree, a forest, AdaBoost and gradient boosting on one noisy problem.

It prints the metrics and saves four plots to the output directory.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import hornbeam as hb

N_ROUNDS = 600
BOOSTER_PARAMS = [{"max_depth": 3, "learning_rate": 0.1}, {"max_depth": 8, "learning_rate": 0.05}]
LabeledData = tuple[np.ndarray, np.ndarray]


@dataclass
class Problem:
    training: LabeledData
    validation: LabeledData
    test: LabeledData


def make_problem(seed: int) -> Problem:
    """Generate 12,000 rows x 20 columns with 5% of the labels flipped, split 50/25/25."""
    X, y = make_classification(12_000, 20, n_informative=10, flip_y=0, random_state=seed)
    y[np.random.default_rng(seed).choice(len(y), len(y) // 20, replace=False)] ^= 1
    split_indices = [6000, 9000]
    return Problem(*zip(np.split(X, split_indices), np.split(y, split_indices), strict=True))


def fit_booster(problem: Problem, params: dict[str, Any], **extra_params: Any) -> Any:
    X_val, y_val = problem.validation
    booster = hb.GradientBoostingClassifier(n_estimators=N_ROUNDS, **params, **extra_params)
    return booster.fit(*problem.training, X_val=X_val, y_val=y_val)


def plot_depths(problem: Problem) -> Figure:
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    depths = {"depth 2": 2, "depth 4": 4, "unlimited": None}
    trees = [hb.DecisionTreeClassifier(max_depth=d).fit(*problem.training) for d in depths.values()]
    for shift, name, rows in (-0.2, "training", problem.training), (0.2, "test", problem.test):
        scores = [tree.score(*rows) for tree in trees]
        axes.bar_label(
            axes.bar(np.arange(3) + shift, scores, 0.4, label=f"{name} rows"), fmt="%.3f"
        )
        print(
            f"One tree, {name} accuracy:",
            dict(zip(depths, np.round(scores, 3).tolist(), strict=True)),
        )
    axes.set(xticks=range(3), xticklabels=depths, ylim=(0, 1.1), ylabel="Accuracy")
    axes.set_title("One tree: the deepest memorises its training rows")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def plot_rounds(problem: Problem) -> Figure:
    models = {
        "Random forest": hb.RandomForestClassifier(N_ROUNDS).fit(*problem.training),
        "AdaBoost, stumps": hb.AdaBoostClassifier(n_estimators=N_ROUNDS).fit(*problem.training),
    }
    for params in BOOSTER_PARAMS:
        name = "Boosting, depth {max_depth}, rate {learning_rate}".format(**params)
        models[name] = fit_booster(problem, params, early_stopping=False)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    X, y = problem.test
    for name, model in models.items():
        probabilities = np.array([stage[:, 1] for stage in model.staged_predict_proba(X)])
        true_class_probabilities = np.clip(np.where(y, probabilities, 1 - probabilities), 1e-6, 1)
        accuracy, loss = (
            ((probabilities > 0.5) == y).mean(axis=1),
            -np.log(true_class_probabilities).mean(axis=1),
        )
        tree_counts = np.arange(1, len(loss) + 1)
        (line,) = left.plot(tree_counts, accuracy, label=name)
        right.plot(tree_counts, loss)
        reported_rounds = {"100 trees": 99, "the end": -1}
        if name.startswith("Boosting"):
            best_round = model.validation_loss_.argmin()
            reported_rounds[f"round {best_round + 1}, which validation picks"] = best_round
            for axes, curve in (left, accuracy), (right, loss):
                axes.plot(
                    best_round + 1,
                    curve[best_round],
                    "o",
                    color=line.get_color(),
                    mec="black",
                    zorder=3,
                )
        for label, index in reported_rounds.items():
            print(f"{name}, at {label}: accuracy {accuracy[index]:.3f}, log loss {loss[index]:.3f}")
    left.plot([], [], "o", color="white", mec="black", label="The round that validation picks")
    left.set(xlabel="Trees", ylabel="Test accuracy", ylim=(0.7, 0.95))
    right.set(xlabel="Trees", ylabel="Test log loss", ylim=(0.2, 0.7))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def plot_seeds() -> Figure:
    """Compare on five seeds. Validation loss selects the booster's rounds and hyperparameters."""
    scores: dict[str, list[tuple[float, float]]] = {"Random forest": [], "Tuned booster": []}
    for problem in map(make_problem, range(5)):
        forest = hb.RandomForestClassifier(N_ROUNDS).fit(*problem.training)
        boosters = [
            fit_booster(problem, params, n_iter_no_change=None) for params in BOOSTER_PARAMS
        ]
        booster = min(boosters, key=lambda fitted: fitted.validation_loss_.min())
        X, y = problem.test
        for results, model in zip(scores.values(), (forest, booster), strict=True):
            results.append(
                (model.score(X, y), log_loss(y, model.predict_proba(X).clip(1e-6, 1 - 1e-6)))
            )

    figure, all_axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for column, (axes, metric) in enumerate(zip(all_axes, ["accuracy", "log loss"], strict=True)):
        for (name, results), marker in zip(scores.items(), "os", strict=True):
            values = np.array(results)[:, column]
            axes.plot(range(1, 6), values, marker, label=name if column == 0 else None)
            print(f"{name}, test {metric} on five versions: {values.round(3)}")
        axes.set(xlabel="Version of the problem", xticks=range(1, 6), ylabel=f"Test {metric}")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def plot_curve() -> Figure:
    rng = np.random.default_rng(0)
    x, grid = np.sort(rng.uniform(0, 6, 60)), np.linspace(0, 6, 600)
    y = np.sin(x) + 0.2 * rng.normal(size=60)
    figure, all_axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for axes, n_trees in zip(all_axes, (1, 10, 50), strict=True):
        booster = hb.GradientBoostingRegressor(
            n_estimators=n_trees, max_depth=2, learning_rate=0.3, min_samples_leaf=1
        )
        fitted = booster.fit(x[:, None], y).predict(grid[:, None])
        axes.plot(x, y, ".", color="grey")
        axes.plot(grid, np.sin(grid), "--", color="grey")
        axes.plot(grid, fitted)
        axes.set_title(f"{n_trees} tree{'s' * (n_trees > 1)} of depth 2")
        error = np.sqrt(np.mean((fitted - np.sin(grid)) ** 2))
        print(f"{axes.get_title()}: {error:.3f} RMSE from the true curve")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    problem = make_problem(0)
    figures = {
        "depths": plot_depths(problem),
        "rounds": plot_rounds(problem),
        "versions": plot_seeds(),
        "curve": plot_curve(),
    }
    for name, figure in figures.items():
        figure.savefig(output_directory / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()
