"""Generates a random learner, hyperparameters and table from a seed."""

from dataclasses import dataclass

import numpy as np

import hornbeam as hb

COLUMN_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "few values": lambda rng, n: rng.integers(-2, rng.integers(0, 9), n),
    "skewed": lambda rng, n: np.exp(8 * rng.normal(size=n)),
    "constant": lambda rng, n: np.full(n, rng.choice([0, 7, np.nan])),
    "times": lambda rng, n: 1.7e9 + rng.permutation(n),
    "adjacent floats": lambda rng, n: 1 + rng.integers(4, size=n) * 2.0**-52,
    "tiny": lambda rng, n: 1e-30 * rng.normal(size=n),
    "extreme": lambda rng, n: rng.choice([-np.inf, -1e308, -0.0, 5e-324, 1, 1.7e308, np.inf], n),
    "sparse": lambda rng, n: rng.normal(size=n).round(1) * (rng.random(n) < 0.03),
    "categorical": lambda rng, n: 3 * rng.integers(rng.choice([2, 5, 30, 90, 400]), size=n) - 6,
}

TREE_PARAMS = {
    "max_depth": [1, 2, 5, 9],
    "max_leaf_nodes": [2, 3, 11, 200],
    "min_samples_leaf": [1, 2, 7, 0.05],
    "max_features": [1, 0.5, "sqrt", None],
    "max_bins": [2, 3, 16, 255, 256, 1000, None],
    "oblique": [True],
    "random_state": [1, 2**32 - 1],
}
CART_PARAMS = TREE_PARAMS | {
    "min_samples_split": [3, 25, 0.2],
    "min_weight_fraction_leaf": [0.02, 0.5],
    "min_impurity_decrease": [1e-3],
    "ccp_alpha": [1e-3, 0.1],
}
FOREST_PARAMS = CART_PARAMS | {
    "bootstrap": [True, False],
    "max_samples": [1, 0.6],
    "oob_score": [True],
    "oob_importance": [True],
}
BOOSTING_PARAMS = TREE_PARAMS | {
    "learning_rate": [1e-3, 0.5, 1, 2],
    "min_child_weight": [0, 3],
    "min_split_gain": [0.5],
    "l1_regularization": [0.5],
    "l2_regularization": [0, 10],
    "subsample": [0.05, 0.7],
    "sampling": ["gradient"],
    "max_features_per_tree": [1, 0.6],
    "random_thresholds": [True],
    "interaction_cst": ["pairwise", "no_interactions", [[0]]],
    "early_stopping": [True],
    "validation_fraction": [0.3],
    "validation_split": ["last"],
    "n_iter_no_change": [1],
}
PARAMS_BY_LEARNER = {
    "DecisionTree": CART_PARAMS | {"splitter": ["random"]},
    "RandomForest": FOREST_PARAMS,
    "ExtraTrees": FOREST_PARAMS,
    "AdaBoost": CART_PARAMS | {"learning_rate": [0.1, 3]},
    "GradientBoosting": BOOSTING_PARAMS,
}
#: The losses and the supported metrics of each task.
LOSSES = {
    "regression": (["squared_error", "absolute_error", "huber", "quantile"], ["rmse", "pinball"]),
    "counts": (["poisson", "tweedie", "gamma"], ["mae", "poisson_deviance"]),
    "survival": (["cox", "aft"], ["concordance"]),
    "ranking": (["lambdamart"], ["ndcg@3"]),
    "classification": (["log_loss"], ["accuracy", "roc_auc", "average_precision"]),
}
PARAMS_BY_LOSS = {
    "quantile": {"quantile": [0.02, [0.1, 0.11, 0.9]]},
    "huber": {"huber_delta": [0.1]},
    "tweedie": {"tweedie_power": [1, 1.99]},
    "aft": {"aft_distribution": ["logistic", "extreme"], "aft_scale": [0.01, 3]},
    "lambdamart": {"top_k": [1, 4]},
}


@dataclass
class Case:
    estimator_class: type
    params: dict
    X: np.ndarray
    fit_arguments: dict  # y and the other per-row arguments of `fit`

    def fit(self, **params):
        return self.estimator_class(**{"n_jobs": 1, **self.params, **params}).fit(
            self.X, **self.fit_arguments
        )

    def __repr__(self):
        shapes = {name: values.shape for name, values in self.fit_arguments.items()}
        return f"{self.estimator_class.__name__}(**{self.params}) on {self.X.shape}, {shapes}"


def draw_choice(rng, options):
    return options[rng.integers(len(options))]


def draw_params(rng, choices, probability):
    """Include each parameter of `choices` with `probability`, with a random value."""
    return {
        name: draw_choice(rng, options)
        for name, options in choices.items()
        if rng.random() < probability
    }


def draw_table(rng, max_rows):
    """Return a random table and the name of the generator of each column."""
    n_rows = int(draw_choice(rng, [6, 60, 300, 700, 700, max_rows]) * rng.uniform(0.2, 1))
    common_types = ["normal", "float32", "categorical"] * 2
    column_types = [
        draw_choice(rng, [*common_types, *COLUMN_GENERATORS])
        for _ in range(draw_choice(rng, [1, 2, 3, 5, 5, 9, 9, 41]))
    ]
    column_types += ["sparse"] * draw_choice(rng, [0] * 6 + [75])
    X = np.column_stack(
        [COLUMN_GENERATORS[column_type](rng, n_rows) for column_type in column_types]
    ).astype(float)
    missing_fractions = [
        draw_choice(rng, [0, 0, 0.01 if column_type == "sparse" else 0.1])
        for column_type in column_types
    ]
    X[rng.random(X.shape) < np.array(missing_fractions) * draw_choice(rng, [0, 1, 5])] = np.nan
    return X, column_types


def draw_signal(rng, X):
    quantiles = (X[:, rng.integers(X.shape[1], size=3)]).argsort(0, kind="stable").argsort(0) / len(
        X
    )
    noise = draw_choice(rng, [0, 0.3, 0.3, 3]) * rng.normal(size=len(X))
    return (
        np.sin(6 * quantiles[:, 0]) + 4 * (quantiles[:, 1] - 0.5) * (quantiles[:, 2] - 0.3) + noise
    )


def draw_target(rng, X, task, n_classes):
    signal = draw_signal(rng, X)
    if task == "regression":
        outlier = 1 + 1e6 * (np.arange(len(X)) == 1)
        return draw_choice(
            rng, [signal] * 4 + [signal.round(), signal + 1e9, signal * outlier, 0 * signal]
        )
    if task == "counts":
        return rng.poisson(np.exp(signal.clip(-3, 3))) + draw_choice(rng, [0, 0.5])
    if task == "survival":
        return hb.censored(np.ceil(5 * np.exp(signal.clip(-3, 3))), rng.random(len(X)) < 0.7)
    thresholds = np.quantile(signal, np.sort(rng.random(n_classes - 1)))
    return np.digitize(signal, thresholds)


def draw_weights(rng, n_rows):
    integers, log_uniform = rng.integers(1, 4, n_rows), 10 ** rng.uniform(-6, 6, n_rows)
    return draw_choice(
        rng, [integers, log_uniform, rng.uniform(0.5, 2, n_rows), np.full(n_rows, 1 / n_rows)]
    )


def draw_boosting_params(rng, task, is_multi_output, has_categories):
    losses, metrics = LOSSES[task]
    params = {"loss": draw_choice(rng, losses)}
    params |= draw_params(rng, PARAMS_BY_LOSS.get(params["loss"], {}), 0.6)
    params |= draw_params(rng, {"growth": ["level_wise", "leaf_wise", "symmetric"]}, 0.85)
    params |= draw_params(rng, {"metric": metrics, "min_samples_leaf": [1, 3]}, 0.3)
    if params.get("growth") == "symmetric":
        params |= draw_params(rng, {"ordered": [True]}, 0.3)
    if is_multi_output or isinstance(params.get("quantile"), list):
        params |= draw_params(rng, {"vector_leaves": [True]}, 0.5)
    if has_categories:
        params |= draw_params(
            rng, {"target_statistics": [True, False], "max_combinations": [1]}, 0.3
        )
    if rng.random() < 0.04:
        params["n_estimators"] = "auto"
    return params


def draw_case(seed, max_rows=12_000):
    rng = np.random.default_rng(seed)
    name = draw_choice(rng, [*PARAMS_BY_LEARNER, *["GradientBoosting"] * 4])
    is_boosting = name == "GradientBoosting"
    task = draw_choice(
        rng, ["regression", "classification"] * 2 + [*(LOSSES if is_boosting else ["counts"])]
    )
    X, column_types = draw_table(rng, max_rows)
    supports_multiple_targets = name != "AdaBoost" and task not in ("survival", "ranking")
    n_targets = draw_choice(rng, [1, 1, 1, 1, 2, 5]) if supports_multiple_targets else 1
    n_classes = 2 if is_boosting and n_targets > 1 else draw_choice(rng, [2, 2, 2, 3, 5, 18])
    y = [draw_target(rng, X, task, n_classes) for _ in range(n_targets)]
    fit_arguments = {"y": np.column_stack(y) if n_targets > 1 else y[0]}

    params = {} if name == "DecisionTree" else {"n_estimators": draw_choice(rng, [1, 2, 3, 6])}
    categorical = [
        i
        for i, column_type in enumerate(column_types)
        if column_type == "categorical" and rng.random() < 0.8
    ]
    if categorical:
        params |= {"categorical_features": categorical} | draw_params(
            rng, {"multiway": [True]}, 0.2
        )
    if rng.random() < 0.2 and (task != "classification" or n_classes == 2):
        is_categorical = np.isin(range(len(column_types)), categorical)
        params["monotonic_cst"] = np.where(
            is_categorical, 0, rng.integers(-1, 2, len(column_types))
        ).tolist()
    if task == "classification":
        params |= draw_params(rng, {"class_weight": ["balanced"]}, 0.15)
        if PARAMS_BY_LEARNER[name] is FOREST_PARAMS and n_targets == 1:
            balancing_params = {"balance_classes": [True], "class_weight": ["balanced_subsample"]}
            params |= draw_params(rng, balancing_params, 0.15)
    if is_boosting:
        is_multi_output = n_targets > 1 or (task == "classification" and n_classes > 2)
        params |= draw_boosting_params(rng, task, is_multi_output, bool(categorical))
    else:
        criteria = {
            "classification": "entropy",
            "counts": "poisson",
            "regression": "absolute_error",
        }
        params |= draw_params(rng, {"criterion": [criteria[task]]}, 0.5)
        if name == "AdaBoost" and task != "classification":
            params |= draw_params(rng, {"loss": ["square", "exponential"]}, 0.5)
    params |= draw_params(rng, PARAMS_BY_LEARNER[name], draw_choice(rng, [0.05, 0.15, 0.3]))

    if rng.random() < 0.35:
        fit_arguments["sample_weight"] = draw_weights(rng, len(X))
    if is_boosting and rng.random() < 0.15:
        n_labels = len(np.unique(y[0])) if task == "classification" else 0
        fit_arguments["offset"] = 0.3 * rng.normal(size=(len(X), n_labels if n_labels > 2 else 1))
    if task == "ranking" or (
        (PARAMS_BY_LEARNER[name] is FOREST_PARAMS or "early_stopping" in params)
        and rng.random() < 0.2
    ):
        fit_arguments["qid" if task == "ranking" else "groups"] = rng.integers(
            2 + len(X) // 9, size=len(X)
        )
    suffix = {"classification": "Classifier", "ranking": "Ranker"}.get(task, "Regressor")
    return Case(getattr(hb, name + suffix), params, X, fit_arguments)
