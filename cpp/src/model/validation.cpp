// Implements Model::validate. Prediction and explanation do not check indices, so a model from an
// untrusted file must pass every check here before it is used. Messages print enumerations as their
// codes in docs/reference/model-file-format.md, and never print text that has not been validated as
// UTF-8.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "hornbeam/training.hpp"
#include "model/conditions.hpp"
#include "model/error_context.hpp"
#include "model/interval_model.hpp"
#include "model/validation_checks.hpp"

namespace hornbeam {
namespace {

/// Raw scores and leaf samples must stay below this magnitude, so that their sums cannot overflow.
constexpr double kMaxMagnitude = 1e300;
constexpr double kMaxTreeWeight = 1e200;

const Vocabulary& get_vocabulary(const Schema& schema, std::uint32_t column) {
  const auto entry = schema.vocabularies.find(column);
  require(entry != schema.vocabularies.end(), "column ", column,
          " is used as categorical, but has no vocabulary");
  return entry->second;
}

void validate_vocabulary(const Vocabulary& vocabulary, std::uint32_t column, ColumnKind kind) try {
  validate_enum(vocabulary.unknown_policy, UnknownCategoryPolicy::kRare, "unknown_policy");
  validate_enum(vocabulary.rounding, CodeRounding::kFloorFloat32, "rounding");
  const bool is_text = std::holds_alternative<std::vector<std::string>>(vocabulary.values);
  require(is_text == (kind == ColumnKind::kText) && kind != ColumnKind::kEmpty, "a ",
          is_text ? "text" : "numeric", " vocabulary is not supported for column kind ",
          static_cast<int>(kind));
  require(vocabulary.rounding == CodeRounding::kNone || kind == ColumnKind::kNumber,
          "rounding requires a numeric column; got column kind ", static_cast<int>(kind));
  std::visit([](const auto& values) { validate_sorted_list(values, "the vocabulary"); },
             vocabulary.values);
} catch (const InvalidInput& error) {
  rethrow_with_location(error, "column", column);
}

void validate_encoding(const CategoricalEncoding& encoding, const Schema& schema) {
  const std::size_t n_columns = encoding.columns.size();
  require(n_columns == 2 || (n_columns == 1 && encoding.pairs.empty()),
          "expected two columns, or one column and no pairs; got ", n_columns, " columns and ",
          encoding.pairs.size(), " pairs");
  const std::size_t category_count = get_vocabulary(schema, encoding.columns.front()).size();
  get_vocabulary(schema, encoding.columns.back());
  validate_sorted_list(encoding.pairs, "pairs");
  const std::size_t n_entries = 1 + (n_columns == 2 ? encoding.pairs.size() : category_count);
  for (const EncodedFeature& feature : encoding.encoded_features) {
    validate_size(feature.values.size(), n_entries, "an encoded feature");
    for (const float& value : feature.values)
      require(std::isfinite(value), "encoded feature values must be finite; got ", value);
  }
}

void validate_schema(const Schema& schema) {
  require(schema.n_columns > 0 && schema.n_columns <= kMaxColumns, "n_columns must be from 1 to ",
          kMaxColumns, "; got ", schema.n_columns);
  require(schema.names.empty() || schema.names.size() == schema.n_columns, "there are ",
          schema.names.size(), " names for ", schema.n_columns, " columns");
  std::set<std::string_view> distinct_names;
  for (const std::string& name : schema.names) {
    require(is_utf8(name), "the name of column ", distinct_names.size(), " is not valid UTF-8");
    require(distinct_names.insert(name).second, "two columns are named '", name,
            "'; column names must be distinct");
  }
  if (!schema.kinds.empty()) validate_size(schema.kinds.size(), schema.n_columns, "kinds");
  for_each_with_location(schema.kinds, "column", [&](ColumnKind kind, std::size_t column) {
    validate_enum(kind, ColumnKind::kEmpty, "kind");
    require(kind != ColumnKind::kText || schema.vocabularies.count(column),
            "a text column needs a vocabulary");
  });
  for (const auto& [column, vocabulary] : schema.vocabularies) {
    validate_index(column, schema.n_columns, "vocabularies: column");
    validate_vocabulary(vocabulary, column, schema.kind(column));
  }
  validate_derived_features(schema);
  for_each_with_location(schema.encodings, "encoding", [&](const auto& encoding, std::size_t) {
    validate_encoding(encoding, schema);
  });
  for (const auto& [column, moments] : schema.column_moments) {
    validate_index(column, schema.n_unencoded_features(), "column_moments: column");
    const auto [mean, deviation] = moments;
    require(std::isfinite(mean) && std::isfinite(deviation) && deviation >= 0, "column ", column,
            ": expected a finite mean and a finite, non-negative mean absolute deviation; got ",
            mean, " and ", deviation);
  }
}

bool is_link_compatible(const Model& model) {
  const std::vector<std::size_t> counts = model.class_counts();
  const std::size_t n_classes = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  switch (model.link) {
    case Link::kIdentity: return counts.empty() || n_classes == model.n_outputs();
    case Link::kSigmoid:
      return counts.size() == model.n_outputs() &&
             std::all_of(counts.begin(), counts.end(),
                         [](std::size_t count) { return count == 2; });
    case Link::kNormal: return counts.empty() && model.n_outputs() == 2;
    case Link::kExp:
    case Link::kLogistic:
    case Link::kAscending: return counts.empty();
    case Link::kSoftmax:
      return counts.size() == 1 && n_classes > 1 && n_classes == model.n_outputs();
  }
  return false;
}

void validate_task(const Model& model) {
  for_each_with_location(model.classes, "target", [](const ClassLabels& labels, std::size_t) {
    require(count_labels(labels) > 0, "expected at least one class label; got none");
    std::visit([](const auto& list) { validate_sorted_list(list, "the class labels"); }, labels);
  });
  validate_enum(model.prediction_type, PredictionType::kSurvivalTime, "prediction_type");
  validate_enum(model.aggregation, Aggregation::kWeightedMedian, "aggregation");
  require(model.n_outputs() > 0, "base_scores is empty; expected one score per output");
  const std::size_t n_trees = model.trees.size();
  require(model.aggregation == Aggregation::kSum || (n_trees > 0 && model.trees_per_round == 1),
          "aggregation by mean or median requires at least one tree and trees_per_round=1; got ",
          n_trees, " trees and trees_per_round=", model.trees_per_round);
  require(model.aggregation != Aggregation::kWeightedMedian ||
              (model.classes.empty() && model.base_scores == std::vector{0.0}),
          "aggregation by weighted median requires no classes and base_scores=[0]");
  require(is_link_compatible(model), "link ", static_cast<int>(model.link),
          " is unknown, or is incompatible with ", model.n_outputs(),
          " outputs and the classes of ", model.classes.size(), " targets");
  require(model.trees_per_round > 0 && n_trees % model.trees_per_round == 0,
          "trees_per_round must divide the tree count ", n_trees, "; got ", model.trees_per_round);
}

void validate_categorical_split(const CategoricalSplit& split, const Schema& schema) {
  const std::size_t max_category = get_vocabulary(schema, split.column).size();
  validate_sorted_list(split.categories, "categories");
  if (!split.categories.empty())
    validate_index(split.categories.back(), max_category + 1, "category");
  require(split.n_branches >= 2, "n_branches must be at least 2; got ", int{split.n_branches});
  validate_index(split.default_branch, split.n_branches, "default branch");
  validate_size(split.branches.size(), split.categories.size(), "branches");
  for (const std::uint8_t branch : split.branches)
    validate_index(branch, split.n_branches, "branch");
}

void validate_projection(const Projection& projection) {
  require(!projection.empty(), "the projection has no terms; expected at least one");
  for (const ProjectionTerm& term : projection) {
    require(std::isfinite(term.weight) && !std::isinf(term.imputed_value),
            "the projection term of feature ", term.feature, " has weight ", term.weight,
            " and imputed_value ", term.imputed_value, "; expected finite values");
    const auto& [lower, upper] = term.bounds;
    require(lower <= upper && lower < HUGE_VAL && upper > -HUGE_VAL, "the clip bounds [", lower,
            ", ", upper, "] of feature ", term.feature, " contain no finite value");
  }
}

void validate_split(const Tree& tree, const Node& node, const Schema& schema,
                    std::size_t n_features) {
  require(!std::isnan(node.threshold), "threshold must not be NaN");
  if (node.type == NodeType::kCategorical) {
    validate_index(node.operand, tree.categorical_splits.size(), "categorical split");
    return validate_categorical_split(tree.categorical_splits[node.operand], schema);
  }
  if (node.type == NodeType::kOblique) {
    validate_index(node.operand, tree.projections.size(), "projection");
    validate_projection(tree.projections[node.operand]);
  }
  for_each_split_feature(tree, node, [&](std::uint32_t feature) {
    require(feature < n_features, "feature index ", feature, " is out of range; the model has ",
            n_features, " features");
    require(!schema.vocabularies.count(feature), "feature ", feature,
            " is categorical, but the split reads it as a number");
  });
}

void validate_leaf_samples(const Tree& tree) {
  const std::vector<std::uint32_t>& ends = tree.leaf_sample_ends;
  if (!ends.empty()) validate_size(ends.size(), tree.n_leaves(), "leaf_sample_ends");
  require(std::is_sorted(ends.begin(), ends.end()), "leaf_sample_ends must not decrease");
  const std::size_t sample_count = ends.empty() ? 0 : ends.back();
  validate_size(tree.leaf_samples.size(), sample_count * tree.n_outputs, "leaf_samples");
  for (const double& sample : tree.leaf_samples) {
    require(std::abs(sample) < kMaxMagnitude, "leaf_samples must be below ", kMaxMagnitude,
            " in magnitude; got ", sample);
  }
}

void validate_tree(const Tree& tree, const Model& model) {
  require(
      tree.n_outputs > 0 && std::uint64_t{tree.first_output} + tree.n_outputs <= model.n_outputs(),
      "first_output=", tree.first_output, " and n_outputs=", tree.n_outputs,
      " are out of range; the model has ", model.n_outputs(), " outputs");
  require(tree.weight > 0 && tree.weight < kMaxTreeWeight, "weight must be positive and below ",
          kMaxTreeWeight, "; got ", tree.weight);
  require(tree.nodes.size() <= kMaxTreeNodes, "the node count must be at most ", kMaxTreeNodes,
          "; got ", tree.nodes.size());
  const std::size_t n_features = model.schema.n_features();
  std::size_t next_child_index = 1, n_leaves = 0, n_value_rows = 0;
  for_each_with_location(tree.nodes, "node", [&](const Node& node, std::size_t node_index) {
    require(node_index < next_child_index, "the node has no parent; expected breadth-first order");
    const std::size_t expected_index = node.is_leaf() ? n_leaves : next_child_index;
    require(node.index == expected_index, "index is ", node.index, "; expected ", expected_index,
            " for breadth-first order");
    require(std::isfinite(node.cover) && node.cover >= 0,
            "cover must be finite and non-negative; got ", node.cover);
    require(!std::isnan(node.gain), "gain must not be NaN");
    if (node.is_leaf()) {
      // Rows of leaf values are numbered in order of first use.
      validate_index(node.operand, n_value_rows + 1, "leaf value row");
      n_value_rows += node.operand == n_value_rows;
      ++n_leaves;
    } else {
      validate_split(tree, node, model.schema, n_features);
      next_child_index += tree.n_children(node);
    }
  });
  validate_size(tree.nodes.size(), next_child_index, "nodes");
  validate_size(tree.leaf_values.size(), n_value_rows * tree.n_outputs, "leaf_values");
  validate_leaf_samples(tree);
}

/// Returns the largest absolute value. Throws if a value is NaN.
double find_max_magnitude(const std::vector<double>& values, const char* field) {
  double max_magnitude = 0;
  for (const double& value : values) {
    require(!std::isnan(value), field, " has NaN at index ", &value - values.data());
    max_magnitude = std::max(max_magnitude, std::abs(value));
  }
  return max_magnitude;
}

}  // namespace

void Model::validate() const {
  validate_schema(schema);
  validate_task(*this);
  double score_bound = find_max_magnitude(base_scores, "base_scores");
  for_each_with_location(trees, "tree", [&](const Tree& tree, std::size_t) {
    validate_tree(tree, *this);
    score_bound += find_max_magnitude(tree.leaf_values, "leaf_values");
  });
  // An overflowing sum could make a prediction NaN.
  require(score_bound < kMaxMagnitude, "the leaf values are too large: a raw score could reach ",
          score_bound, ", but must be below ", kMaxMagnitude);
  for_each_with_location(evaluations, "evaluation", [](const Evaluation& evaluation, std::size_t) {
    require(is_utf8(evaluation.dataset_name) && is_utf8(evaluation.metric),
            "dataset_name and metric must be valid UTF-8");
  });
  validate_intervals(*this);
}

}  // namespace hornbeam
