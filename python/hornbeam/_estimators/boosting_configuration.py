"""Converts the configuration of a boosting fit between the core's types and plain data.

The plain form is `configuration_`, which docs/user-guide/retraining.md describes. This module
checks its structure and types, and the core checks the ranges of its values.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from sklearn.base import clone

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.training import TrainingData
from hornbeam._estimators.boosting_parameters import BoostingParameters

EstimatorType = TypeVar("EstimatorType", bound=BoostingParameters)
PlainData: TypeAlias = dict[str, Any]

_VERSION = 1
# These control how a fit runs, so a refit takes them from the estimator on which it is called.
_RUN_PARAMETERS = {"n_jobs", "verbose", "time_limit", "warm_start", "metric"}
_COLUMN_LIST_PARAMETERS = {"categorical_features", "calendar_features", "text_features"}
_CUSTOM_LOSS = "custom"


def _to_string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string; got {value!r}")
    return value


# The fields of the core's types that are copied by name, with the converters that check them.
_FIELDS: convert.Converters = {
    "match_totals": convert.to_bool,
    "calibration_folds": convert.to_integer,
    "calibration_fraction": convert.to_float,
}
_MEMBER_FIELDS: convert.Converters = {
    "weight": convert.to_float,
    "l2_factor": convert.to_float,
    "max_split_targets": convert.to_integer,
    "projections": _to_string,
    "random_stream": convert.to_integer,
}
_MEMBER_CALIBRATION_FIELDS: convert.Converters = {
    "calibration_rounds": convert.to_integer,
    "calibration_learning_rate": convert.to_float,
}
_KEYS = [
    *("version", "task", "columns", "parameters", "members"),
    *("derived_features", "entity_id_column", *_FIELDS),
]
_DERIVED_KEYS = ["calendar", "text_columns", "period_column", "period_rounds", "hide_period_column"]


def convert_from_core(
    core: _core.BoostingConfiguration, estimator: BoostingParameters, data: TrainingData, seed: int
) -> PlainData:
    """Return the plain form of the configuration that `estimator` was fitted with."""
    member_fields = [
        *_MEMBER_FIELDS,
        *(_MEMBER_CALIBRATION_FIELDS if core.calibration_folds else ()),
    ]
    param_names = _core.list_member_param_names()
    members = []
    for member in core.members:
        values = {name: getattr(member.params, name) for name in param_names}
        members.append(
            {
                name: None if value == _core.NO_LIMIT else value
                for name, value in values.items()
                if value is not None
            }
            | {name: getattr(member, name) for name in member_fields}
        )
    parameters = _describe_parameters(estimator, data.names, data.n_columns)
    id_column = core.entity_id_column
    return {
        "version": _VERSION,
        "task": _get_task(estimator),
        "columns": list(data.names) or data.n_columns,
        "parameters": parameters | {"random_state": seed},
        "members": members,
        "derived_features": _describe_derived_features(core.derived, data.names),
        "entity_id_column": None if id_column is None else _get_label(id_column, data.names),
        **{name: getattr(core, name) for name in _FIELDS},
    }


def convert_to_core(
    configuration: Mapping[str, Any], estimator: BoostingParameters, data: TrainingData
) -> _core.BoostingConfiguration:
    """Convert `configuration` for a fit on `data`. `estimator` is from `create_estimator`."""
    _check_columns(configuration["columns"], data)
    core = _core.BoostingConfiguration()
    with _prefix_errors("configuration"):
        for name, converter in _FIELDS.items():
            setattr(core, name, converter(name, configuration[name]))
        if (id_column := configuration["entity_id_column"]) is not None:
            core.entity_id_column = _find_column("entity_id_column", id_column, data)
        with _prefix_errors("derived_features"):
            core.derived = _convert_derived_features(
                configuration["derived_features"], estimator, data
            )
        members = []
        for index, member in enumerate(_check_list("members", configuration["members"])):
            with _prefix_errors(f"member {index}"):
                members.append(_convert_member(member, configuration, estimator, data))
    core.members = members
    return core


def create_estimator(template: EstimatorType, configuration: Mapping[str, Any]) -> EstimatorType:
    """Return an unfitted copy of `template` that has the parameters of `configuration`."""
    with _prefix_errors("configuration"):
        if (
            isinstance(configuration, Mapping)
            and configuration.get("version", _VERSION) != _VERSION
        ):
            raise ValueError(f"version is {configuration['version']!r}, but must be {_VERSION}")
        _check_keys(configuration, required=_KEYS)
        if configuration["task"] != _get_task(template):
            raise ValueError(
                f"task is {configuration['task']!r}, but {type(template).__name__} needs "
                f"{_get_task(template)!r}"
            )
        with _prefix_errors("parameters"):
            _check_keys(configuration["parameters"], optional=_get_defaults(template))
        parameters = dict(configuration["parameters"])
        _check_template(template, parameters, configuration["columns"])
        if parameters.get("loss") == _CUSTOM_LOSS:
            if not callable(template.loss):
                raise ValueError(
                    "the loss is a custom function; call refit on an estimator whose loss is "
                    "that function"
                )
            del parameters["loss"]
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = _parse_class_weight(parameters["class_weight"])
    estimator: EstimatorType = clone(template)
    estimator.set_params(**_copy_as_plain_data(parameters))  # type: ignore[no-untyped-call]
    return estimator


@contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{location}: {error}") from None


def _get_task(estimator: BoostingParameters) -> str:
    return _core.get_loss_task(next(iter(estimator._LOSSES.values())))


def _get_defaults(estimator: BoostingParameters) -> PlainData:
    """Return the default of each parameter that a configuration stores."""
    return {
        item.name: item.default for item in fields(estimator) if item.name not in _RUN_PARAMETERS
    }


def _get_label(index: int, names: list[str]) -> str | int:
    return names[index] if 0 <= index < len(names) else index


def _find_column(name: str, label: Any, data: TrainingData) -> int:
    if isinstance(label, str):
        return convert.to_column_indices(name, [label], data.names, data.n_columns)[0]
    return convert.to_integer_in_range(name, label, 0, data.n_columns - 1)


def _copy_as_plain_data(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _copy_as_plain_data(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_copy_as_plain_data(item) for item in value]
    return float(value) if isinstance(value, Real) and not isinstance(value, Integral) else value


def _describe_parameter(name: str, value: Any, names: list[str], n_columns: int) -> Any:
    """Return `value` as plain data that refers to columns by name, if they have names."""
    if value is None or isinstance(value, str):
        return value
    if name == "loss":
        return _CUSTOM_LOSS
    if name in _COLUMN_LIST_PARAMETERS:
        indices = convert.to_column_indices(name, value, names, n_columns)
        return [_get_label(index, names) for index in indices]
    if name == "interaction_cst":
        column_sets = convert.to_column_sets(name, value, names, n_columns) or []
        return [[_get_label(index, names) for index in sorted(indices)] for indices in column_sets]
    if name == "monotonic_cst":
        signs = convert.to_column_integers(name, value, names) or []
        named_signs = {column: sign for column, sign in zip(names, signs, strict=False) if sign}
        return named_signs if names else signs
    if name == "class_weight":
        # The keys of a JSON object are strings, but class labels need not be.
        mappings = value if isinstance(value, list) else [value]
        return _copy_as_plain_data([list(mapping.items()) for mapping in mappings])
    return _copy_as_plain_data(value)


def _describe_parameters(
    estimator: BoostingParameters, names: list[str], n_columns: int
) -> PlainData:
    """Return the parameters that differ from their defaults, apart from a seed that is drawn."""
    parameters = {}
    for name, default in _get_defaults(estimator).items():
        value = getattr(estimator, name)
        if name == "random_state" and not isinstance(value, Integral):
            continue
        if (plain_value := _describe_parameter(name, value, names, n_columns)) != default:
            parameters[name] = plain_value
    return parameters


def _parse_class_weight(value: list[Any]) -> Any:
    try:
        mappings = [dict(pairs) for pairs in value]
    except (TypeError, ValueError):
        raise TypeError(
            f"class_weight must have a list of [label, weight] pairs for each target; got {value!r}"
        ) from None
    return mappings[0] if len(mappings) == 1 else mappings


def _check_list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(f"{name} must be a list; got {value!r:.60}")
    return value


def _check_keys(value: Any, *, required: Iterable[str] = (), optional: Iterable[str] = ()) -> None:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a dict; got {value!r:.60}")
    known_keys = {*required, *optional}
    for key in value:
        if key not in known_keys:
            raise ValueError(f"unknown key {key!r}; the keys are {', '.join(sorted(known_keys))}")
    for key in required:
        if key not in value:
            raise ValueError(f"the key {key!r} is missing")


def _check_template(template: BoostingParameters, parameters: PlainData, columns: Any) -> None:
    """Reject a parameter of `template` that the configuration would override."""
    if isinstance(columns, list):
        names, n_columns = [_to_string("each of columns", name) for name in columns], len(columns)
    else:
        names, n_columns = [], convert.to_integer("columns", columns)
    for name, value in _describe_parameters(template, names, n_columns).items():
        expected = parameters.get(name, _get_defaults(template)[name])
        if value != _copy_as_plain_data(expected):
            raise ValueError(
                f"{name} is {expected!r}, but the estimator has {name}={value!r}; call fit to use "
                "the estimator's parameters, or pass the configuration to the refit method of an "
                "estimator with default parameters"
            )


def _check_columns(columns: list[str] | int, data: TrainingData) -> None:
    remedy = "pass the same columns as in fit, or edit the configuration's columns"
    if isinstance(columns, list) and data.names:
        if missing := set(columns) - set(data.names):
            raise ValueError(f"X lacks the configuration's column {min(missing)!r}; {remedy}")
        if extra := set(data.names) - set(columns):
            raise ValueError(f"X has the column {min(extra)!r}, unlike the configuration; {remedy}")
    expected_count = len(columns) if isinstance(columns, list) else columns
    if data.n_columns != expected_count:
        raise ValueError(
            f"X has {data.n_columns} columns, but the configuration has {expected_count}; {remedy}"
        )


def _convert_member(
    member: Any, configuration: Mapping[str, Any], estimator: BoostingParameters, data: TrainingData
) -> _core.MemberConfiguration:
    defaults = _get_defaults(estimator)
    param_names = [name for name in _core.list_member_param_names() if name in defaults]
    converters = {**_MEMBER_FIELDS, **_MEMBER_CALIBRATION_FIELDS}
    _check_keys(member, required=["n_estimators"], optional=[*param_names, *converters])
    overrides = {name: value for name, value in member.items() if name not in converters}
    for name in overrides:
        # With early stopping, the parameter `n_estimators` is only an upper limit.
        if name != "n_estimators" and name in configuration["parameters"]:
            raise ValueError(f"{name} is also set in parameters; remove one of the two")
    core = _core.MemberConfiguration()
    member_estimator = copy.copy(estimator)
    vars(member_estimator).update({name: defaults[name] for name in param_names} | overrides)
    core.params = member_estimator._make_core_params(data)
    for name, converter in converters.items():
        if name in member:
            setattr(core, name, converter(name, member[name]))
    return core


def _describe_derived_features(core: _core.DerivedFeatureChoices, names: list[str]) -> PlainData:
    period_column = core.period_column
    return {
        "calendar": [
            {"field": item.field.name, "columns": [_get_label(i, names) for i in item.columns]}
            for item in core.calendar
        ],
        "text_columns": [_get_label(index, names) for index in core.text_columns],
        "period_column": None if period_column is None else _get_label(period_column, names),
        "period_rounds": core.period_round_count,
        "hide_period_column": core.hides_period_column,
    }


def _convert_derived_features(
    derived: Any, estimator: BoostingParameters, data: TrainingData
) -> _core.DerivedFeatureChoices:
    def find_columns(name: str, labels: Any, parameter: str) -> list[int]:
        """Return sorted indices. `parameter` must allow features to be derived from them."""
        indices = {_find_column(name, label, data) for label in _check_list(name, labels)}
        value = getattr(estimator, parameter)
        if isinstance(value, str):
            is_allowed = not indices or isinstance(estimator.n_estimators, str)
        else:
            allowed = convert.to_column_indices(parameter, value, data.names, data.n_columns)
            is_allowed = indices <= set(allowed)
        if not is_allowed:
            raise ValueError(
                f"{name} has {labels}, which the parameter {parameter}={value!r} does not select; "
                "list the columns in that parameter, or remove them"
            )
        return sorted(indices)

    _check_keys(derived, required=_DERIVED_KEYS)
    core = _core.DerivedFeatureChoices()
    for item in _check_list("calendar", derived["calendar"]):
        with _prefix_errors("calendar"):
            _check_keys(item, required=["field", "columns"])
            field = convert.make_enum_converter(_core.CalendarField)("field", item["field"])
            # The sign of a difference does not matter to trees, so its columns can be sorted.
            columns = find_columns("columns", item["columns"], "calendar_features")
            expected_count = 2 if field == _core.CalendarField.difference else 1
            if len(columns) != expected_count:
                raise ValueError(
                    f"the field {field.name!r} needs {expected_count} distinct columns; "
                    f"got {item['columns']}"
                )
        core.add_calendar_feature(field, columns)
    core.text_columns = find_columns("text_columns", derived["text_columns"], "text_features")
    if (label := derived["period_column"]) is not None:
        (core.period_column,) = find_columns("period_column", [label], "calendar_features")
    if (round_count := derived["period_rounds"]) is not None:
        if label is None:
            raise ValueError("period_rounds has no effect without period_column; set it to None")
        core.period_round_count = convert.to_integer_in_range("period_rounds", round_count, 1)
    core.hides_period_column = convert.to_bool("hide_period_column", derived["hide_period_column"])
    if core.hides_period_column and label is None:
        raise ValueError("hide_period_column has no effect without period_column; set it to False")
    return core
