// The tree ensemble that every learner and importer produces, and that prediction, explanation and
// serialization read. These terms are used throughout the library:
//
// column      A column of the input table.
// feature     A value that a split reads: a column, a derived feature (of a timestamp or free
//             text), or an encoded feature such as a target encoding, numbered in that order.
// category    1 + the index of a value in its column's vocabulary, or 0 for a missing value.
// split       An internal node, whose condition selects one child (a branch) for each row.
// projection  A linear combination of features, which an oblique split compares with a threshold.
// output      One raw score of a row.
// cover       The total weight of the training rows that reached a node.
// link        The function that maps raw scores to predictions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "hornbeam/derived_features.hpp"
#include "hornbeam/table.hpp"

namespace hornbeam {

enum class NodeType : std::uint8_t {
  kLeaf = 0,
  kThreshold = 1,    ///< Goes left if the feature is at most the threshold, otherwise right.
  kCategorical = 2,  ///< Selects the branch with a CategoricalSplit.
  kOblique = 3,      ///< Goes left if the Projection is at most the threshold, otherwise right.
};

constexpr std::size_t kMaxTreeNodes = std::size_t{1} << 29;
constexpr std::size_t kMaxBranches = 255;

struct Node {
  Node() : type(NodeType::kLeaf), missing_left(false), operand(0) {}

  NodeType type : 2;
  bool missing_left : 1;
  /// An index whose meaning depends on `type`: a row of `Tree::leaf_values`, a feature, or an
  /// element of `Tree::categorical_splits` or `Tree::projections`.
  std::uint32_t operand : 29;
  /// For a split, the node index of its first child; the children are contiguous. For a leaf, its
  /// index among the tree's leaves.
  std::uint32_t index = 0;
  double threshold = 0;
  double gain = 0;
  double cover = 0;

  bool is_leaf() const { return type == NodeType::kLeaf; }
};

/// Maps the categories of one column to two branches, or to more for a multiway split.
struct CategoricalSplit {
  std::uint32_t column = 0;
  std::uint8_t n_branches = 2;
  std::uint8_t default_branch = 0;        ///< The branch of categories not in `categories`.
  std::vector<std::uint32_t> categories;  ///< In ascending order.
  std::vector<std::uint8_t> branches;     ///< The branch of each element of `categories`.
};

/// A closed interval. The default is unbounded.
struct ClipBounds {
  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();

  /// Returns the nearest value in the interval, or NaN for NaN.
  double clip(double value) const {
    const double bounded_below = value < lower ? lower : value;
    return bounded_below > upper ? upper : bounded_below;
  }
  bool operator==(const ClipBounds& other) const {
    return lower == other.lower && upper == other.upper;
  }
};

/// One weighted feature of a Projection.
struct ProjectionTerm {
  std::uint32_t feature;
  double weight;
  /// Replaces a missing value. If it is NaN, a missing value makes the projection missing.
  double imputed_value = std::numeric_limits<double>::quiet_NaN();
  /// Clips non-missing values, so that the model is constant outside its training range.
  ClipBounds bounds = {};

  bool has_imputed_value() const { return imputed_value == imputed_value; }
  double evaluate(double value) const {
    return weight * (value == value ? bounds.clip(value) : imputed_value);
  }
  bool operator==(const ProjectionTerm& other) const {
    return feature == other.feature && weight == other.weight && bounds == other.bounds &&
           (imputed_value == other.imputed_value ||
            !(has_imputed_value() || other.has_imputed_value()));
  }
};

using Projection = std::vector<ProjectionTerm>;

/// A decision tree. Each leaf has `n_outputs` values, for the outputs starting at `first_output`.
struct Tree {
  std::vector<Node> nodes;  ///< In breadth-first order, which also numbers the leaves.
  /// Rows of `n_outputs` values, in order of first use. Several leaves may refer to the same row.
  std::vector<double> leaf_values;
  std::vector<CategoricalSplit> categorical_splits;
  std::vector<Projection> projections;
  /// Equally weighted training targets of the leaves, in rows of `n_outputs`, for predicting
  /// quantiles. A leaf without samples uses its leaf values as its only sample.
  std::vector<double> leaf_samples;
  /// For each leaf, the row of `leaf_samples` after its last sample. Empty if there are no samples.
  std::vector<std::uint32_t> leaf_sample_ends;
  std::uint32_t first_output = 0;
  std::uint32_t n_outputs = 1;
  double weight = 1;  ///< Used only by Aggregation::kWeightedMedian.

  std::size_t n_leaves() const { return nodes.back().index + std::size_t{1}; }
  std::size_t depth() const;

  std::size_t n_children(const Node& node) const {
    if (node.type == NodeType::kCategorical) return categorical_splits[node.operand].n_branches;
    return node.is_leaf() ? 0 : 2;
  }

  const double* get_leaf_values(const Node& leaf) const {
    return &leaf_values[std::size_t{leaf.operand} * n_outputs];
  }
};

/// How the leaf values of the trees are combined into raw scores.
enum class Aggregation : std::uint8_t { kSum = 0, kMean = 1, kWeightedMedian = 2 };

enum class Link : std::uint8_t {
  kIdentity = 0,   ///< Regression values, or the class probabilities of each target in order.
  kSigmoid = 1,    ///< One output per binary target: the log-odds of its second class.
  kSoftmax = 2,    ///< One output per class.
  kExp = 3,        ///< Each output is the logarithm of a mean.
  kAscending = 4,  ///< The outputs are quantiles, and are sorted so that they never cross.
  kLogistic = 5,   ///< Each output is the log-odds of a regression target from 0 to 1.
  kNormal = 6,     ///< Two outputs: the mean, and the logarithm of the standard deviation.
};

/// Whether predictions are target estimates, ranking scores, relative hazards or survival times.
enum class PredictionType : std::uint8_t {
  kTargets = 0,
  kRanking = 1,
  kHazard = 2,
  kSurvivalTime = 3
};

/// A `std::variant` that is safe to copy when memory runs out. In libstdc++, a variant of vectors
/// whose copy constructor throws is destroyed twice.
template <class... Alternatives>
struct SafeVariant : std::variant<Alternatives...> {
  using std::variant<Alternatives...>::variant;

  SafeVariant() = default;
  SafeVariant(const SafeVariant& other)
      : SafeVariant(std::visit([](auto copy) { return SafeVariant(std::move(copy)); }, other)) {}
  SafeVariant(SafeVariant&&) noexcept = default;
  SafeVariant& operator=(const SafeVariant& other) { return *this = SafeVariant(other); }
  SafeVariant& operator=(SafeVariant&&) noexcept = default;
};

/// The class labels of one target, in ascending order.
using ClassLabels = SafeVariant<std::vector<bool>, std::vector<std::int64_t>, std::vector<double>,
                                std::vector<std::string>>;

std::size_t count_labels(const ClassLabels& labels);

/// How prediction handles a value that is not in its column's vocabulary.
enum class UnknownCategoryPolicy : std::uint8_t {
  kMissing = 0,  ///< Treats the value as missing.
  kError = 1,    ///< Throws InvalidInput.
  kRare = 2,     ///< Assigns category `Vocabulary::size() + 1`, as training did to rare values.
};

/// How an imported model converts a number to an integer category code before the lookup.
enum class CodeRounding : std::uint8_t {
  kNone = 0,
  kTruncate = 1,      ///< Toward zero, as in LightGBM.
  kFloorFloat32 = 2,  ///< To the nearest float and then down, as in XGBoost.
};

/// The known values of a categorical column.
struct Vocabulary {
  SafeVariant<std::vector<double>, std::vector<std::string>> values;  ///< In ascending order.
  UnknownCategoryPolicy unknown_policy = UnknownCategoryPolicy::kMissing;
  CodeRounding rounding = CodeRounding::kNone;

  /// Returns the number of categories, excluding category 0 for missing values.
  std::size_t size() const;
  bool operator==(const Vocabulary& other) const;
};

/// A target encoding or count encoding: a lookup table with a value for each entry of its
/// CategoricalEncoding.
struct EncodedFeature {
  static constexpr std::uint32_t kCountEncoding = UINT32_MAX;

  /// The class or regression target whose smoothed mean is encoded, or kCountEncoding.
  std::uint32_t target_index = 0;
  std::vector<float> values;  ///< Indexed by entry.
};

/// The encoded features of one categorical column, or of a pair of columns. For one column, a row's
/// entry is its category. For two, it is 1 + the index of its categories in `pairs`, or 0 if
/// `pairs` does not contain them.
struct CategoricalEncoding {
  std::vector<std::uint32_t> columns;
  std::vector<std::uint64_t> pairs;  ///< Ascending. The high 32 bits hold the first category.
  std::vector<EncodedFeature> encoded_features;
};

/// The location and scale of a feature's training values.
struct FeatureMoments {
  double mean = 0;
  double mean_absolute_deviation = 0;
};

/// The input columns of a model, and the features that are derived from them.
struct Schema {
  std::uint32_t n_columns = 0;
  std::vector<std::string> names;                    ///< UTF-8; empty for unnamed columns.
  std::vector<ColumnKind> kinds;                     ///< Empty if all columns are numeric.
  std::map<std::uint32_t, Vocabulary> vocabularies;  ///< Keyed by column index.
  DerivedFeatures derived;
  std::vector<CategoricalEncoding> encodings;
  /// If true, absent entries of a sparse matrix are missing, as in XGBoost. Otherwise they are 0.
  bool absent_is_missing = false;
  /// If true, `names` have '_' for each space of the original column names, as in LightGBM.
  bool spaces_as_underscores = false;
  /// If true, a table's integer column labels are ignored, as by the source of an imported model.
  bool matches_by_position = false;
  /// The moments of the columns and derived features in projections, keyed by feature index. Only
  /// explanations use them.
  std::map<std::uint32_t, FeatureMoments> column_moments;

  ColumnKind kind(std::size_t column) const {
    return kinds.empty() ? ColumnKind::kNumber : kinds[column];
  }
  std::size_t n_features() const;
  /// The index of the first encoded feature.
  std::size_t n_unencoded_features() const { return n_columns + derived.n_features(); }
  /// Returns the column's quoted name, or its index if it has no name, for error messages.
  std::string label(std::size_t column) const;
};

/// A metric value that training measured on held-out rows.
struct Evaluation {
  std::string dataset_name;  ///< Such as "validation" or "out-of-bag".
  std::string metric;
  double value = 0;
};

/// Replaces the derived features of `schema` by numeric columns with the same feature indices, so
/// that the model reads their values from its input. Returns the features that it removed.
DerivedFeatures convert_derived_to_columns(Schema& schema);

struct IntervalModel;

struct Model {
  Schema schema;
  std::vector<ClassLabels> classes;  ///< One element per target; empty for regression.
  Aggregation aggregation = Aggregation::kSum;
  Link link = Link::kIdentity;
  PredictionType prediction_type = PredictionType::kTargets;
  std::vector<double> base_scores;  ///< The initial value of each output.
  bool requires_offsets = false;    ///< Whether the caller's offsets are added to raw scores.
  std::uint32_t trees_per_round = 1;
  std::vector<Tree> trees;
  std::vector<Evaluation> evaluations;
  /// What `Predictor::predict_interval` needs for a boosted model. It may be null.
  std::shared_ptr<const IntervalModel> intervals;

  std::size_t n_outputs() const { return base_scores.size(); }
  std::size_t n_rounds() const { return trees.size() / trees_per_round; }
  /// Returns the number of classes of each target.
  std::vector<std::size_t> class_counts() const;

  /// Throws InvalidInput unless the model is complete and safe to predict with.
  void validate() const;

  /// Serialize and deserialize the model. The format is specified in
  /// docs/reference/model-file-format.md.
  std::string to_bytes() const;
  static Model from_bytes(std::string_view bytes);

  /// `save` replaces the file atomically. Both functions throw `filesystem_error` for I/O errors.
  void save(const std::filesystem::path& path) const;
  static Model load(const std::filesystem::path& path);
};

}  // namespace hornbeam
