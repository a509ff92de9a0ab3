"""Trains each boosting library with the same settings, through its fastest documented API."""

import os
import tempfile
from functools import partial
from typing import Any

import numpy as np
from library import BINS, HornbeamLibrary, Library, Predictor, Settings, convert_text_to_categories
from objectives import OBJECTIVES, Params, compute_squared_error_derivatives
from tables import Table

LEARNING_RATE = 0.1
L2 = 1.0
# XGBoost and hessboost cannot count rows, so the only common minimum leaf size is 1.
MIN_SAMPLES_LEAF = 1
MIN_CHILD_WEIGHT = 1e-3

GROWTHS = ("level_wise", "leaf_wise", "symmetric")
VARIANTS = ("validation", "constraints", "vector_leaves")
VALIDATION_ROWS = 50_000
MONOTONE_COLUMNS = 4


class Booster(Library):
    params_field: str  # The field of Objective that holds this library's parameters.
    variants: tuple[str, ...] = VARIANTS

    def supports_loss(self, table: Table, settings: Settings) -> bool:
        if (
            settings.variant == "vector_leaves"
            and table.n_classes <= 2
            and table.objective not in ("4targets", "4labels")
        ):
            return False
        return (
            settings.variant in (None, *self.variants) and self.get_loss_params(table) is not None
        )

    def get_loss_params(self, table: Table) -> Any:
        return getattr(OBJECTIVES[table.objective], self.params_field) if table.objective else {}


def _get_validation_set(table: Table) -> tuple[Any, np.ndarray, np.ndarray | None]:
    qid = None if table.qid_test is None else table.qid_test[:VALIDATION_ROWS]
    return table.X_test[:VALIDATION_ROWS], table.y_test[:VALIDATION_ROWS], qid


def _make_constraints(table: Table, settings: Settings, monotone: str, interaction: str) -> Params:
    """Return constraints under the parameter names `monotone` and `interaction`.

    There are two overlapping interaction sets. If the target is ordered, the features that are
    most correlated with it also get monotone constraints.
    """
    if settings.variant != "constraints":
        return {}
    column_count = table.X.shape[1]
    params: Params = {
        interaction: [
            list(range(column_count * 2 // 3)),
            list(range(column_count // 3, column_count)),
        ]
    }
    if table.n_classes <= 2:
        X, y = table.X[:2000], table.y[:2000].reshape(2000, -1)[:, 0]
        slopes = (y > np.median(y) - 1e-6 * (np.median(y) > 0)) @ (X - X.mean(axis=0))
        is_correlated = abs(slopes) >= np.sort(abs(slopes))[-MONOTONE_COLUMNS]
        signs = np.sign(slopes) * is_correlated * (-1 if table.objective == "cox" else 1)
        params[monotone] = signs.astype(int).tolist()
    return params


def _select_by_task(table: Table, regression: Any, binary: Any, multiclass: Any) -> Any:
    return {0: regression, 2: binary}.get(table.n_classes, multiclass)


def make_onedal_predictor(model: Any, table: Table, settings: Settings) -> Predictor:
    from daal4py import daalinit, mb

    daalinit(settings.thread_count)
    daal = mb.convert_model(model)
    return Predictor(getattr(daal, "predict_proba", daal.predict))


def _make_inference_predictors(
    model: Any, suffix: str, table: Table, settings: Settings
) -> dict[str, Predictor]:
    """Load a model that another library trained into the inference-only peers."""
    import lignum

    predictors = {"oneDAL": make_onedal_predictor(model, table, settings)}
    with tempfile.TemporaryDirectory() as directory:
        path = os.path.join(directory, "model" + suffix)
        model.save_model(path)
        engines = {"lignum": lignum.load(path)}
        # lignum cannot compile CatBoost's trees, and takes minutes over those of many classes.
        if settings.learner != "symmetric" and table.n_classes <= 2:
            engines["lignum-compiled"] = lignum.load(path)
            engines["lignum-compiled"].compile(work_dir=directory)
    for name, engine in engines.items():
        predictors[name] = Predictor(
            partial(engine.predict, n_jobs=settings.thread_count), engine.predict
        )
    return predictors


class Hornbeam(Booster, HornbeamLibrary):
    params_field = "hornbeam"
    learners = GROWTHS

    def make_estimator(self, table: Table, settings: Settings) -> Any:
        role = "Classifier" if table.n_classes else "Regressor" if table.qid is None else "Ranker"
        estimator = getattr(self.api, "GradientBoosting" + role)(
            n_estimators=settings.sampled_tree_count or settings.tree_count,
            sampling="gradient" if settings.sampled_tree_count else "uniform",
            growth=settings.learner,
            max_depth=settings.max_depth,
            max_leaf_nodes=settings.max_leaves,
            learning_rate=LEARNING_RATE,
            l2_regularization=L2,
            min_samples_leaf=MIN_SAMPLES_LEAF,
            max_bins=BINS,
            early_stopping=False,
            n_jobs=settings.thread_count,
            verbose=False,
            **self.get_loss_params(table),
            **_make_constraints(table, settings, "monotonic_cst", "interaction_cst"),
        )
        if settings.variant == "validation" and table.objective == "custom":
            estimator.metric = "rmse"
        return (
            estimator.set_params(vector_leaves=True)
            if settings.variant == "vector_leaves"
            else estimator
        )

    def fit(self, table: Table, settings: Settings) -> Any:
        extra_params = {"qid": table.qid}
        if settings.variant == "validation":
            extra_params |= zip(
                ("X_val", "y_val", "qid_val"), _get_validation_set(table), strict=True
            )
        arguments = {name: value for name, value in extra_params.items() if value is not None}
        return self.make_estimator(table, settings).fit(table.X, table.y, **arguments).model_

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        base_predictor = super().make_predictor(model, table, settings)
        if table.objective != "4labels":
            return base_predictor
        return Predictor(
            lambda X: np.column_stack([item[:, 1] for item in base_predictor.predict_batch(X)]),
            base_predictor.predict_row,
        )


class Hessboost(Booster):
    name = module = "hessboost"
    params_field = "xgboost"
    learners: tuple[str, ...] = GROWTHS
    containers: tuple[str, ...] = ("array", "frame")

    def supports(self, table: Table, settings: Settings) -> bool:
        """hessboost's symmetric trees support neither categories nor vector leaves."""
        is_plain = table.container != "frame" and settings.variant != "vector_leaves"
        return super().supports(table, settings) and (is_plain or settings.learner != "symmetric")

    def fit(self, table: Table, settings: Settings) -> Any:
        policy = {"level_wise": "depthwise", "leaf_wise": "lossguide", "symmetric": "symmetric"}
        params = {
            "objective": _select_by_task(
                table, "reg:squarederror", "binary:logistic", "multi:softprob"
            ),
            "tree_method": "hist",
            "grow_policy": policy[settings.learner],
            "max_depth": settings.max_depth or 0,
            "max_leaves": settings.max_leaves or 0,
            "eta": LEARNING_RATE,
            "lambda": L2,
            "min_child_weight": MIN_CHILD_WEIGHT,
            "max_bin": BINS,
            "nthread": settings.thread_count,
            **self.get_loss_params(table),
            **self.make_constraints(table, settings),
        }
        if table.n_classes > 2:
            params["num_class"] = table.n_classes
        if settings.variant == "vector_leaves":
            params["multi_strategy"] = "multi_output_tree"
        dataset = self.make_dataset(
            table, settings, table.X, self.make_labels(table, table.y, table.qid)
        )
        extra_params: Params = {"verbose_eval": False}
        if settings.variant == "validation":
            X, y, qid = _get_validation_set(table)
            extra_params["evals"] = [
                (
                    self.make_dataset(table, settings, X, self.make_labels(table, y, qid), dataset),
                    "validation",
                )
            ]
        if table.objective == "custom":
            extra_params["obj"] = lambda raw, _: compute_squared_error_derivatives(table.y, raw)
            params["eval_metric"] = "rmse"
            del params["objective"]
        return self.api.train(params, dataset, settings.tree_count, **extra_params)

    def make_constraints(self, table: Table, settings: Settings) -> Params:
        return _make_constraints(table, settings, "monotone_constraints", "interaction_constraints")

    def make_labels(self, table: Table, y: np.ndarray, qid: np.ndarray | None) -> Params:
        if table.objective == "aft":
            return {"label_lower_bound": y[:, 0].copy(), "label_upper_bound": y[:, 1].copy()}
        if table.objective == "cox":
            y = np.where(np.isfinite(y[:, 1]), y[:, 0], -y[:, 0])
        return {"label": y, "qid": qid}

    def make_dataset(
        self, table: Table, settings: Settings, X: Any, labels: Params, reference: Any = None
    ) -> Any:
        X = convert_text_to_categories(X, table)
        is_float32 = table.container == "array" and X.dtype == np.float32
        return self.api.DMatrix(X, **labels, copy=not is_float32, enable_categorical=True)

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        if table.container == "frame":
            return Predictor(lambda X: model.predict(convert_text_to_categories(X, table)))
        return Predictor(model.predict, model.predict_row)


class XGBoost(Hessboost):
    name = module = "xgboost"
    learners = ("level_wise", "leaf_wise")
    containers = ("array", "frame", "sparse")

    def make_constraints(self, table: Table, settings: Settings) -> Params:
        """XGBoost takes constraints as strings."""
        arguments = super().make_constraints(table, settings)
        return {
            name: str(tuple(value) if "monotone" in name else value)
            for name, value in arguments.items()
        }

    def make_dataset(
        self, table: Table, settings: Settings, X: Any, labels: Params, reference: Any = None
    ) -> Any:
        X = convert_text_to_categories(X, table)
        self.types = X.dtypes[table.text_columns].to_dict() if table.text_columns else {}
        return self.api.QuantileDMatrix(
            X,
            **labels,
            ref=reference,
            max_bin=BINS,
            nthread=settings.thread_count,
            enable_categorical=True,
        )

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        def recode_categories(X: Any) -> Any:
            """XGBoost rejects a category that is absent from the training data."""
            X = convert_text_to_categories(X, table)
            return X.assign(
                **{
                    name: X[name].cat.set_categories(dtype.categories)
                    for name, dtype in self.types.items()
                }
            )

        if table.container == "frame":
            return Predictor(lambda X: model.inplace_predict(recode_categories(X)))
        return Predictor(model.inplace_predict)

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        return (
            _make_inference_predictors(model, ".json", table, settings)
            if settings.learner == "level_wise" and not settings.variant
            else {}
        )


class LightGBM(Booster):
    name = module = params_field = "lightgbm"
    variants = ("validation", "constraints")
    learners = ("level_wise", "leaf_wise")
    containers = ("array", "frame", "sparse")

    def supports(self, table: Table, settings: Settings) -> bool:
        """LightGBM has no monotone constraints for losses that refit their leaves."""
        is_refitted = table.objective in ("absolute_error", "quantile")
        return super().supports(table, settings) and not (
            is_refitted and settings.variant == "constraints"
        )

    def fit(self, table: Table, settings: Settings) -> Any:
        params = {
            "objective": _select_by_task(table, "l2", "binary", "multiclass"),
            "num_class": table.n_classes if table.n_classes > 2 else 1,
            # With num_leaves = 2 ** max_depth, the result is a level-wise tree.
            "max_depth": settings.max_depth or -1,
            "num_leaves": settings.max_leaves or 2 ** (settings.max_depth or 0),
            "learning_rate": LEARNING_RATE,
            "lambda_l2": L2,
            "min_data_in_leaf": MIN_SAMPLES_LEAF,
            "min_sum_hessian_in_leaf": MIN_CHILD_WEIGHT,
            "max_bin": BINS,
            "num_threads": settings.thread_count,
            "verbose": -1,
            **self.get_loss_params(table),
            **_make_constraints(table, settings, "monotone_constraints", "interaction_constraints"),
        }
        dataset = self.make_dataset(table, table.X, table.y, table.qid)
        validation_set = (
            [self.make_dataset(table, *_get_validation_set(table), dataset)]
            if settings.variant == "validation"
            else None
        )
        return self.api.train(params, dataset, settings.tree_count, validation_set)

    def make_dataset(
        self, table: Table, X: Any, y: np.ndarray, qid: Any, reference: Any = None
    ) -> Any:
        sizes = None if qid is None else np.unique(qid, return_counts=True)[1]
        return self.api.Dataset(
            convert_text_to_categories(X, table), y, group=sizes, reference=reference
        )

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        return Predictor(
            lambda X: model.predict(
                convert_text_to_categories(X, table), num_threads=settings.thread_count
            )
        )

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        return (
            _make_inference_predictors(model, ".txt", table, settings)
            if settings.learner == "leaf_wise"
            else {}
        )


def fill_missing_text(X: Any, table: Table) -> Any:
    """Replace missing strings, which CatBoost rejects."""
    return X.fillna(dict.fromkeys(table.text_columns, "")) if table.text_columns else X


class CatBoost(Booster):
    name = module = params_field = "catboost"
    variants = ("validation", "vector_leaves")  # CatBoost has no interaction constraints
    learners = ("symmetric",)
    containers = ("array", "frame")

    def fit(self, table: Table, settings: Settings) -> Any:
        estimator = self.api.CatBoostClassifier if table.n_classes else self.api.CatBoostRegressor
        extra_params = {"cat_features": table.text_columns}
        if table.qid is not None:
            estimator, extra_params["group_id"] = self.api.CatBoostRanker, table.qid
        if settings.variant == "validation":
            X, y, qid = _get_validation_set(table)
            extra_params["eval_set"] = self.api.Pool(X, y, group_id=qid)
        return estimator(
            use_best_model=False,
            iterations=settings.tree_count,
            depth=settings.max_depth,
            learning_rate=LEARNING_RATE,
            l2_leaf_reg=L2,
            border_count=BINS - 1,
            boosting_type="Plain",
            bootstrap_type="No",
            random_strength=0,
            leaf_estimation_iterations=1,
            thread_count=settings.thread_count,
            allow_writing_files=False,
            verbose=False,
            **self.get_loss_params(table),
        ).fit(fill_missing_text(table.X, table), table.y, **extra_params)

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        predict = super().make_predictor(model, table, settings).predict_batch
        if table.container == "frame":
            return Predictor(
                lambda X: predict(fill_missing_text(X, table), thread_count=settings.thread_count)
            )
        return Predictor(partial(predict, thread_count=settings.thread_count), predict)

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        return _make_inference_predictors(model, ".cbm", table, settings)


class Bonsai(Booster):
    name = module = params_field = "bonsai"
    variants = ("validation", "constraints")
    learners = GROWTHS
    containers = ("array", "frame")

    def supports(self, table: Table, settings: Settings) -> bool:
        """bonsai's symmetric trees support no constraints."""
        return super().supports(table, settings) and (settings.learner, settings.variant) != (
            "symmetric",
            "constraints",
        )

    def fit(self, table: Table, settings: Settings) -> Any:
        grower = {"level_wise": "depthwise", "leaf_wise": "leafwise", "symmetric": "levelwise"}
        params = {
            "dispatch.objective_name": _select_by_task(table, "mse", "logloss", "softmax"),
            "dispatch.grower_name": grower[settings.learner],
            "booster.n_iters": settings.tree_count,
            "booster.learning_rate": LEARNING_RATE,
            "tree.max_depth": settings.max_depth or 255,
            "tree.max_leaves": settings.max_leaves or 2 ** (settings.max_depth or 0),
            "tree.lambda_l2": L2,
            "tree.min_data_in_leaf": MIN_SAMPLES_LEAF,
            "tree.min_child_hess": MIN_CHILD_WEIGHT,
            "bin_mapper.max_bin": BINS,
            "parallel.n_threads": settings.thread_count,
            **self.get_loss_params(table),
            **_make_constraints(
                table, settings, "tree.monotone_constraints", "tree.interaction_constraints"
            ),
        }
        if interaction_sets := params.get("tree.interaction_constraints"):
            params["tree.interaction_constraints"] = [
                "+".join(map(str, item)) for item in interaction_sets
            ]
        if table.n_classes > 2:
            params["objective.n_classes"] = table.n_classes
        if table.container == "array":
            validation_set = (
                _get_validation_set(table)[:2] if settings.variant == "validation" else None
            )
            return self.api.train(params, table.X, table.y, eval_set=validation_set)
        # bonsai accepts only numbers, and provides a target encoder for categories.
        X = convert_text_to_categories(table.X, table)
        self.categories = {name: X[name].cat.categories for name in table.text_columns}
        columns = [X.columns.get_loc(name) for name in self.categories]
        self.encoder = self.api.OrderedTargetEncoder(columns, keep_codes=False)
        return self.api.train(
            params, self.encoder.fit_transform(self.encode_categories(X), table.y), table.y
        )

    def encode_categories(self, X: Any) -> Any:
        columns = {
            name: X[name].cat.set_categories(categories).cat.codes
            for name, categories in self.categories.items()
        }
        return X.assign(**columns).to_numpy("float32")

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        predict = super().make_predictor(model, table, settings).predict_batch
        if table.container == "array":
            return Predictor(predict)
        return Predictor(
            lambda X: predict(
                self.encoder.transform(self.encode_categories(convert_text_to_categories(X, table)))
            )
        )


BOOSTERS = [Hornbeam(), Hessboost(), Bonsai(), XGBoost(), LightGBM(), CatBoost()]
