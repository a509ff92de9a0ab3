"""Type stubs for the extension module that cpp/bindings defines."""

import enum
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.time_zones import TransitionTable
from hornbeam._importers.builder import ModelHeader, SourceTree

_Array: TypeAlias = NDArray[Any]
_FloatArray: TypeAlias = NDArray[np.float64]
_Labels: TypeAlias = list[bool] | list[int] | list[float] | list[str]
# X, y with a column for each target, and the sample weights.
_LabeledData: TypeAlias = tuple[_Array | Table, _Array, _Array | None]
# The labeled data, the class labels of each target, the feature names, and the time zones.
_TrainingData: TypeAlias = tuple[_LabeledData, list[_Labels], list[str], dict[int, TransitionTable]]
_OffsetsAndGroups: TypeAlias = tuple[_Array | None, _Array | None]
_BoostingResult: TypeAlias = tuple[
    Model,
    list[tuple[BoostingParams, int, float]],
    dict[str, _FloatArray],
    NDArray[np.uint32],
    str,
    str,
    BoostingConfiguration,
]
_ScoreFunction: TypeAlias = Callable[
    [_FloatArray, _FloatArray, _FloatArray | None, _Array | None], Any
]
_RoundCallback: TypeAlias = Callable[[int, int, float, dict[str, float]], Any]
_Table: TypeAlias = _Array | Table
# X, the sample weights and the offsets.
_WeightedTable: TypeAlias = tuple[_Table, _Array | None, _Array | None]
# The table, the groups of columns to permute, n_repeats and the seed.
_Permutations: TypeAlias = tuple[_WeightedTable, list[list[int]], int, int]

NO_LIMIT: int
MAX_ROWS: int
RAW: int
RESPONSE: int
CLASS: int
MEAN_AND_STD: int
MAX_REPEATS: int
MAX_GRID_POINTS: int
COUNT_ENCODING: int

class NodeType(enum.IntEnum):
    leaf = 0
    threshold = 1
    categorical = 2
    oblique = 3

class ColumnType(enum.IntEnum):
    number = 0
    text = 1
    local_time = 2
    instant = 3
    duration = 4
    time_of_day = 5
    empty = 6

class Column:
    @staticmethod
    def from_numbers(values: _Array, /) -> Column: ...
    @staticmethod
    def from_objects(values: _Array, convert: Callable[[Any], Any], /) -> Column: ...
    @staticmethod
    def from_arrow(stream: object, /) -> Column: ...
    @staticmethod
    def from_dictionary(codes: Column, categories: Column, /) -> Column: ...
    @staticmethod
    def from_sparse(
        n_rows: int, row_indices: Column, values: Column, default: float, /
    ) -> Column: ...
    @staticmethod
    def from_ticks(
        ticks: _Array, column_type: ColumnType, numerator: int, denominator: int, /
    ) -> Column: ...
    @property
    def type(self) -> ColumnType: ...

class Table:
    @staticmethod
    def from_columns(n_rows: int, columns: list[Column], /) -> Table: ...
    @staticmethod
    def from_csr(
        n_rows: int, n_columns: int, indptr: _Array, indices: _Array, values: _Array, /
    ) -> Table: ...
    @staticmethod
    def from_dict(
        row: dict[Any, Any], names: list[str], convert: Callable[[Any], Any], /
    ) -> Table: ...
    @property
    def shape(self) -> tuple[int, int]: ...

class UnknownCategoryPolicy(enum.Enum):
    missing = 0
    error = 1
    rare = 2

class CodeRounding(enum.Enum):
    none = 0
    truncate = 1
    floor_float32 = 2

class Aggregation(enum.Enum):
    sum = 0
    mean = 1
    weighted_median = 2

class Link(enum.Enum):
    identity = 0
    sigmoid = 1
    softmax = 2
    exp = 3
    ascending = 4
    logistic = 5
    normal = 6

class CategoricalSplit:
    column: int
    n_branches: int
    default_branch: int
    categories: NDArray[np.uint32]
    branches: NDArray[np.uint8]

class ProjectionTerm:
    feature: int
    weight: float
    imputed_value: float
    lower: float
    upper: float

class Tree:
    node_types: NDArray[np.uint8]
    missing_left: NDArray[np.bool_]
    operands: NDArray[np.int64]
    indices: NDArray[np.int64]
    thresholds: _FloatArray
    gains: _FloatArray
    covers: _FloatArray
    leaf_values: _FloatArray
    leaf_samples: _FloatArray
    leaf_sample_ends: NDArray[np.uint32]
    categorical_splits: list[CategoricalSplit]
    projections: list[list[ProjectionTerm]]
    first_output: int
    n_outputs: int
    weight: float
    n_nodes: int
    n_leaves: int
    depth: int

class Vocabulary:
    values: list[str] | list[float]
    unknown_policy: UnknownCategoryPolicy
    rounding: CodeRounding

class EncodedFeature:
    target_index: int
    values: NDArray[np.float32]

class CategoricalEncoding:
    columns: list[int]
    pairs: NDArray[np.uint64]
    encoded_features: list[EncodedFeature]

class TimeZone:
    transitions: NDArray[np.float64]
    offsets: NDArray[np.float64]

class CalendarField(enum.Enum):
    minute = 0
    hour = 1
    weekday = 2
    day_of_month = 3
    days_to_month_end = 4
    month = 5
    day_of_year = 6
    difference = 7

class CalendarFeature:
    field: CalendarField
    columns: list[int]

class NgramModel:
    keys: NDArray[np.uint32]
    idfs: NDArray[np.float32]
    weights: NDArray[np.float32]

class TextEncoding:
    column: int
    n_scores: int
    words: NgramModel
    characters: NgramModel
    tokens: list[str]

class DerivedFeatures:
    calendar: list[CalendarFeature]
    time_zones: dict[int, TimeZone]
    texts: list[TextEncoding]

class Schema:
    absent_is_missing: bool
    spaces_as_underscores: bool
    matches_by_position: bool
    n_columns: int
    names: list[str]
    vocabularies: dict[int, Vocabulary]
    derived: DerivedFeatures
    encodings: list[CategoricalEncoding]
    def get_column_type(self, column: int, /) -> ColumnType: ...

class PredictionType(enum.Enum):
    targets = 0
    ranking = 1
    hazard = 2
    survival_time = 3

class Evaluation:
    dataset_name: str
    metric: str
    value: float

class Structure:
    prediction_type: PredictionType
    evaluations: list[Evaluation]
    schema: Schema
    aggregation: Aggregation
    link: Link
    base_scores: _FloatArray
    requires_offsets: bool
    trees_per_round: int
    def get_tree(self, index: int, /) -> Tree: ...

class ModelBuilder:
    def __init__(self, header: ModelHeader, /) -> None: ...
    def set_categories(
        self,
        column: int,
        values: list[Any],
        codes: Sequence[int],
        unknown_policy: UnknownCategoryPolicy,
        rounding: CodeRounding,
        /,
    ) -> None: ...
    def ignore_column(self, column: int, /) -> None: ...
    def add_tree(self, tree: SourceTree, /) -> None: ...
    def build(self) -> Model: ...

class Model:
    @staticmethod
    def from_bytes(data: bytes, /) -> Model: ...
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> Model: ...
    def to_bytes(self) -> bytes: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def column_names(self) -> list[str]: ...
    @property
    def structure(self) -> Structure: ...
    @property
    def classes(self) -> list[_Labels]: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def n_rounds(self) -> int: ...
    @property
    def n_responses(self) -> int: ...
    @property
    def n_trees(self) -> int: ...
    def predict(
        self, X: _Table, output: int, n_jobs: int | None, offset: _Array | None, /
    ) -> _FloatArray: ...
    def make_array_predictor(self) -> Callable[[Any, int, int | None], _FloatArray | None]: ...
    def predict_rounds(
        self, X: _Array | Table, first: int, end: int, n_jobs: int | None, offset: _Array | None, /
    ) -> _FloatArray: ...
    def predict_quantiles(
        self, X: _Array | Table, levels: list[float], n_jobs: int | None, /
    ) -> _FloatArray: ...
    def predict_interval(
        self, X: _Array | Table, coverage: float, n_jobs: int | None, offset: _Array | None, /
    ) -> _FloatArray: ...
    def convert_to_response(self, raw: _FloatArray, /) -> _FloatArray: ...
    def convert_to_mean_and_std(self, raw: _FloatArray, /) -> _FloatArray: ...
    def convert_to_class(self, raw: _FloatArray, /) -> _FloatArray: ...
    def predict_reference(self, X: _Array | Table, n_jobs: int | None, /) -> _FloatArray: ...
    def predict_leaves(self, X: _Array | Table, n_jobs: int | None, /) -> NDArray[np.int32]: ...

class Predictor:
    def __init__(self, model: Model, engine_name: str | None, /) -> None: ...
    def predict_raw(self, X: _Array | Table, /) -> _FloatArray: ...
    def get_engine_name(self, X: _Array | Table, /) -> str: ...

class Explainer:
    def __init__(self, model: Model, n_jobs: int | None, /) -> None: ...
    expected_values: list[float]
    def compute_shap_values(
        self, X: _Table, background: _Table | None, out: _FloatArray, n_jobs: int | None, /
    ) -> None: ...
    def compute_interaction_values(
        self, X: _Table, out: _FloatArray, n_jobs: int | None, /
    ) -> None: ...
    def compute_mean_absolute_values(self, X: _Table, n_jobs: int | None, /) -> _FloatArray: ...

class PermutationMetric(enum.Enum):
    log_loss = 0
    accuracy = 1
    rmse = 2
    mae = 3

def make_shard_table(
    communicator: Any,
    partitions: list[tuple[int, int]],
    n_columns: int,
    read_partitions: Callable[[], Iterable[tuple[int, _Table]]],
    /,
) -> Table: ...
@overload
def check_distributable(params: ForestParams, /) -> None: ...
@overload
def check_distributable(
    params: BoostingParams, has_custom_loss: bool, metrics: list[tuple[str, bool]], /
) -> None: ...
def should_gather_rows(params: BoostingParams, row_count: int, output_count: int, /) -> bool: ...
def estimate_boosting_memory(
    params: BoostingParams, row_count: int, column_count: int, output_count: int, /
) -> float: ...
def is_distributed_checkpoint(path: str, /) -> bool: ...
def call_with_cancellation_check(
    check_cancelled: Callable[[], None], function: Callable[[], Any], /
) -> Any: ...
def copy_column_values(
    X: _Table, column: int, /
) -> tuple[ColumnType, _FloatArray | list[str | None]]: ...
def compute_split_importances(
    model: Model, tree_weights: list[float], /
) -> tuple[_FloatArray, _FloatArray]: ...
def compute_permutation_importances(
    model: Model,
    permutations: _Permutations,
    y: _Array,
    metric: PermutationMetric,
    n_jobs: int | None,
    /,
) -> _FloatArray: ...
def predict_permuted(
    model: Model, permutations: _Permutations, out: _FloatArray, n_jobs: int | None, /
) -> None: ...
def compute_partial_dependence(
    model: Model,
    table: _WeightedTable,
    grid: list[tuple[int, Column]],
    raw: bool,
    curves: _FloatArray | None,
    n_jobs: int | None,
    /,
) -> _FloatArray: ...
def compute_recursive_partial_dependence(
    model: Model, grid: list[tuple[int, Column]], n_jobs: int | None, /
) -> _FloatArray: ...

class BoostingLoss(enum.Enum):
    # The members come from the core's loss table. Only those that Python code names are listed.
    cox = ...
    aft = ...
    lambdamart = ...

class Criterion(enum.Enum):
    gini = 0
    entropy = 1
    squared_error = 2
    absolute_error = 3
    poisson = 4

class AdaBoostLoss(enum.Enum):
    linear = 0
    square = 1
    exponential = 2

class ColumnChoice:
    def __init__(self, is_automatic: bool, columns: list[int], /) -> None: ...
    is_automatic: bool
    columns: list[int]

class SplitParams:
    categorical_features: list[int]
    handle_unknown: UnknownCategoryPolicy
    oblique: bool
    multiway: bool
    calendar_features: ColumnChoice | None
    text_features: ColumnChoice | None

# The subclasses have every field of their C++ struct. Only those that Python code accesses as
# attributes, rather than through `setattr`, are declared here.
class CartParams(SplitParams):
    random_cuts: bool
    random_state: int

class ForestParams(CartParams):
    bootstrap: bool
    balance_classes: bool
    reweight_classes: bool
    oob_score: bool
    oob_importance: bool

class AdaBoostParams(CartParams): ...

class BoostingParams(SplitParams):
    # It has every field that `for_each_param` lists. Only those that Python code names are here.
    n_estimators: int | None
    loss: BoostingLoss | None
    fixed_sums: bool | None
    random_state: int

class MemberConfiguration:
    # Python accesses the other fields of this class and of `BoostingConfiguration` by name.
    params: BoostingParams

class DerivedFeatureChoices:
    text_columns: list[int]
    period_column: int | None
    period_round_count: int | None
    hides_period_column: bool
    @property
    def calendar(self) -> list[CalendarFeature]: ...
    def add_calendar_feature(self, field: CalendarField, columns: list[int], /) -> None: ...

class BoostingConfiguration:
    derived: DerivedFeatureChoices
    members: list[MemberConfiguration]
    entity_id_column: int | None
    calibration_folds: int

def list_member_param_names() -> list[str]: ...

class BinCache:
    @property
    def n_misses(self) -> int: ...

class BoostingJob:
    loss: _ScoreFunction | None
    metrics: list[tuple[str, _ScoreFunction | None, bool]]
    on_round: _RoundCallback | None
    show_progress: _RoundCallback | None
    progress_delay: float
    offsets_and_groups: _OffsetsAndGroups
    validation: tuple[_LabeledData, _OffsetsAndGroups] | None
    time_limit: float | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_interval: float | None
    cache: BinCache | None
    configuration: BoostingConfiguration | None
    initial_model: Model | None
    @property
    def partial_result(self) -> _BoostingResult | None: ...

def get_build_info() -> dict[str, Any]: ...
def get_memory_limit() -> int: ...
def train_decision_tree(
    data: _TrainingData, params: CartParams, n_jobs: int | None, /
) -> Model: ...
def compute_pruning_path(
    data: _TrainingData, params: CartParams, n_jobs: int | None, /
) -> tuple[_FloatArray, _FloatArray]: ...
def train_forest(
    data: _TrainingData,
    params: ForestParams,
    n_jobs: int | None,
    groups: _Array | None,
    initial_model: Model | None,
    initial_bag_digest: int,
    /,
) -> tuple[Model, int, _FloatArray, _FloatArray, _FloatArray, _FloatArray]: ...
def train_adaboost(
    data: _TrainingData, params: AdaBoostParams, n_jobs: int | None, /
) -> tuple[Model, _FloatArray, _FloatArray]: ...
def train_gradient_boosting(
    data: _TrainingData, params: BoostingParams, n_jobs: int | None, job: BoostingJob, /
) -> _BoostingResult: ...
def get_loss_task(loss: BoostingLoss, /) -> str: ...
def compute_ordering_metric(
    metric: str, loss: BoostingLoss, scored: _LabeledData, groups: _Array | None, /
) -> float: ...
