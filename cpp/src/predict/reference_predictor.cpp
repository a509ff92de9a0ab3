// The reference predictor, which is written for simplicity and not for speed.
#include "hornbeam/predictor.hpp"
#include "predict/input/feature_reader.hpp"
#include "predict/input/feature_table.hpp"
#include "predict/output/weighted_median.hpp"

namespace hornbeam {
namespace {

const double* find_leaf_values(const Tree& tree, FeatureTable::Row row) {
  return tree.get_leaf_values(find_leaf_below(tree, tree.nodes[0], row));
}

void predict_sum_or_mean(const Model& model, FeatureTable::Row row, double* scores) {
  std::copy(model.base_scores.begin(), model.base_scores.end(), scores);
  for (const Tree& tree : model.trees) {
    const double* leaf_values = find_leaf_values(tree, row);
    for (std::size_t i = 0; i < tree.n_outputs; ++i)
      scores[tree.first_output + i] += leaf_values[i];
  }
  if (model.aggregation != Aggregation::kMean) return;
  for (std::size_t output = 0; output < model.n_outputs(); ++output)
    scores[output] /= static_cast<double>(model.trees.size());
}

double predict_median(const Model& model, FeatureTable::Row row) {
  std::vector<double> tree_values;
  for (const Tree& tree : model.trees) tree_values.push_back(*find_leaf_values(tree, row));
  std::vector<WeightedValue> scratch;
  return WeightedMedian(get_all_trees(model)).compute_median(tree_values.data(), 1, scratch);
}

}  // namespace

void predict_raw_reference(const Model& model, const TableView& table, double* out,
                           Executor& executor) {
  const FeatureReader reader(model);
  reader.validate_table(table, "X", executor);
  parallel_for_blocks(executor, table.n_rows(), kBlockRows, [&](Range rows, std::size_t) {
    FeatureReader::Buffers buffers;
    const FeatureTable block(reader.read_features(table, rows, buffers));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (model.aggregation == Aggregation::kWeightedMedian) {
        out[rows.begin + i] = predict_median(model, block[i]);
      } else {
        predict_sum_or_mean(model, block[i], out + (rows.begin + i) * model.n_outputs());
      }
    }
  });
}

}  // namespace hornbeam
