#include "boosting/intervals/interval_sample.hpp"

#include <algorithm>
#include <cmath>

#include "features/schema/quantized_shard.hpp"
#include "hornbeam/predictor.hpp"
#include "predict/input/feature_reader.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// This many rows give a coverage of 80% a standard error of 0.4 percentage points.
constexpr std::size_t kMaxIntervalSampleRows = 10'000;
constexpr std::size_t kMaxScaleFeatures = 16;
constexpr std::size_t kMaxScaleCategories = 64;

/// Returns the features with the largest total gain. Encoded features are excluded, because the
/// final model's encodings contain the targets of the held-out rows.
std::vector<ScaleFeature> select_scale_features(const Model& model) {
  const Schema& schema = model.schema;
  std::map<std::uint32_t, double> gains;
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes) {
      if (node.type == NodeType::kThreshold && node.operand < schema.n_unencoded_features())
        gains[node.operand] += node.gain;
      if (node.type != NodeType::kCategorical) continue;
      const std::uint32_t column = tree.categorical_splits[node.operand].column;
      if (schema.vocabularies.at(column).size() <= kMaxScaleCategories) gains[column] += node.gain;
    }
  }
  std::vector<std::pair<double, std::uint32_t>> ranking;
  for (const auto& [feature, gain] : gains) ranking.emplace_back(-gain, feature);
  std::sort(ranking.begin(), ranking.end());
  ranking.resize(std::min(ranking.size(), kMaxScaleFeatures));

  std::vector<ScaleFeature> features;
  for (const auto& entry : ranking)
    features.push_back({entry.second, schema.vocabularies.count(entry.second) > 0});
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes) {
      if (node.type != NodeType::kThreshold) continue;
      for (ScaleFeature& feature : features) {
        if (feature.index == node.operand) feature.edges.push_back(node.threshold);
      }
    }
  }
  for (ScaleFeature& feature : features) sort_and_deduplicate(feature.edges);
  return features;
}

/// Computes the `codes` of scale features for the rows of a table.
class ScaleCodeReader {
 public:
  ScaleCodeReader(const Schema& schema, const std::vector<ScaleFeature>& features,
                  const TableView& table)
      : schema_(schema), table_(table) {
    Model lookup_model;
    lookup_model.schema.n_columns = schema.n_columns;
    lookup_model.schema.kinds = schema.kinds;
    for (const ScaleFeature& feature : features) {
      if (!feature.is_categorical) continue;
      Vocabulary& vocabulary = lookup_model.schema.vocabularies[feature.index] =
          schema.vocabularies.at(feature.index);
      // A row of weight 0 may have a category that is not in the vocabulary.
      if (vocabulary.unknown_policy == UnknownCategoryPolicy::kError)
        vocabulary.unknown_policy = UnknownCategoryPolicy::kMissing;
    }
    FeatureReader(lookup_model, FeatureReader::kCategorical, /*checks_spelling=*/false)
        .read_features(table, {0, table.n_rows()}, buffers_);
  }

  double read_code(const ScaleFeature& feature, std::size_t row) const {
    if (feature.is_categorical) return buffers_.features.categories(feature.index)[row];
    const ColumnView column = table_.column(feature.index);
    // A column of another kind has only missing values.
    const double value =
        column.kind == schema_.kind(feature.index) ? read_number(column, row) : NAN;
    if (std::isnan(value)) return value;
    const std::vector<double>& edges = feature.edges;
    return static_cast<double>(std::lower_bound(edges.begin(), edges.end(), value) - edges.begin());
  }

 private:
  const Schema& schema_;
  const TableView table_;
  FeatureReader::Buffers buffers_;
};

/// Applies the link function of `model` to row-major `scores`.
std::vector<double> apply_model_link(const Model& model, const std::vector<double>& scores) {
  Model link_model;
  link_model.schema.n_columns = 1;
  link_model.link = model.link;
  link_model.base_scores = model.base_scores;
  const Predictor predictor(std::move(link_model));
  const std::size_t row_count = scores.size() / model.n_outputs();
  std::vector<double> responses(row_count * predictor.width(Output::kResponse));
  predictor.convert_raw_scores(scores.data(), row_count, Output::kResponse, responses.data());
  return responses;
}

}  // namespace

IntervalSample gather_interval_sample(const HeldOutRows& held_out, const Model& model,
                                      Executor& executor) {
  const std::vector<ValidationScores>& folds = held_out.folds;
  const LabelledTable& table = held_out.table;
  const std::size_t output_count = model.n_outputs();
  IntervalSample sample;
  sample.features = select_scale_features(model);
  const std::size_t target_count = table.targets.n_columns();
  sample.scores.resize(output_count);
  sample.predictions.resize(target_count);
  sample.targets.resize(target_count);
  std::vector<double> training_responses;
  if (held_out.omitted_fraction > 0) {
    training_responses = apply_model_link(model, predict_training_scores(model, table, executor));
    sample.training_predictions.resize(target_count);
  }
  const ScaleCodeReader reader(model.schema, sample.features, get_feature_table(table));
  for (const ValidationScores& fold : folds) {
    const Examples& examples = *fold.examples;
    const std::size_t row_count = examples.global_size();
    std::vector<std::size_t> indices(std::min(row_count, kMaxIntervalSampleRows / folds.size()));
    // One random row from each of equal ranges. A fixed stride could alias with periodic rows.
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const Range stratum = get_subrange(row_count, indices.size(), i);
      indices[i] = stratum.begin + RandomKey(i).draw_below(stratum.size());
    }
    const auto append_values = [&](auto& values, const auto& get_value) {
      const auto gathered = examples.distribution.gather_at_indices(indices, get_value);
      values.insert(values.end(), gathered.begin(), gathered.end());
    };
    for (ScaleFeature& feature : sample.features) {
      append_values(feature.codes,
                    [&](std::size_t i) { return reader.read_code(feature, examples.rows[i]); });
    }
    std::vector<double> scores(fold.scores.size());
    for (std::size_t i = 0; i < scores.size(); ++i)
      scores[i] = fold.scores[i % output_count * examples.size() + i / output_count];
    const std::vector<double> responses = apply_model_link(model, scores);
    for (std::size_t k = 0; k < output_count; ++k)
      append_values(sample.scores[k], [&](std::size_t i) { return scores[i * output_count + k]; });
    for (std::size_t k = 0; k < target_count; ++k) {
      append_values(sample.predictions[k],
                    [&](std::size_t i) { return responses[i * target_count + k]; });
      append_values(sample.targets[k], [&](std::size_t i) { return examples.target(i, k); });
    }
    for (std::size_t k = 0; k < sample.training_predictions.size(); ++k) {
      append_values(sample.training_predictions[k], [&](std::size_t i) {
        return training_responses[examples.rows[i] * target_count + k];
      });
    }
    append_values(sample.weights, [&](std::size_t i) { return examples.weight(i); });
    if (table.groups) {
      append_values(sample.group_keys, [&](std::size_t i) {
        const double group = read_number(*table.groups, examples.rows[i]);
        return static_cast<std::uint64_t>(static_cast<std::int64_t>(group));
      });
    }
    while (sample.group_keys.size() < sample.weights.size())
      sample.group_keys.push_back(sample.group_keys.size());
  }
  return sample;
}

}  // namespace hornbeam
