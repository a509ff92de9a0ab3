// Totals the gain and the number of splits of each column. A projection is divided among its terms
// in proportion to the absolute weight times the mean absolute deviation of the feature.
#include <algorithm>
#include <cmath>

#include "explain/feature_sources.hpp"
#include "hornbeam/importances.hpp"
#include "model/conditions.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// The upper limit keeps sums of gains finite.
double get_clamped_gain(const Node& node) { return std::clamp(node.gain, 0.0, 1e290); }

double compute_term_scale(const ColumnTerm& term) {
  return std::abs(term.term.weight) * term.moments.mean_absolute_deviation;
}

}  // namespace

SplitImportances compute_split_importances(const Model& model,
                                           const std::vector<double>& tree_weights) {
  require(tree_weights.empty() || tree_weights.size() == model.trees.size(),
          "tree_weights must be empty or have ", model.trees.size(),
          " elements, one per tree; got ", tree_weights.size());
  const FeatureSources sources(model.schema);
  SplitImportances result{std::vector<double>(model.schema.n_columns),
                          std::vector<double>(model.schema.n_columns)};
  std::vector<ColumnTerm> terms;
  for (std::size_t tree_index = 0; tree_index < model.trees.size(); ++tree_index) {
    const Tree& tree = model.trees[tree_index];
    double tree_gain = 0;
    for (const Node& node : tree.nodes) tree_gain += node.is_leaf() ? 0 : get_clamped_gain(node);
    const bool is_weighted = !tree_weights.empty() && tree_gain > 0;
    for (const Node& node : tree.nodes) {
      terms.clear();
      if (node.type == NodeType::kOblique) {
        for (const ProjectionTerm& term : tree.projections[node.operand])
          sources.append_column_terms(term, terms);
      } else {
        for_each_split_feature(tree, node, [&](std::uint32_t feature) {
          sources.append_column_terms({feature, 1}, terms);
        });
      }
      double gain = get_clamped_gain(node);
      if (is_weighted) gain = gain / tree_gain * tree_weights[tree_index];
      double total_scale = 0;
      for (const ColumnTerm& term : terms) total_scale += compute_term_scale(term);
      for (const ColumnTerm& term : terms) {
        const double fraction = std::isnormal(total_scale) ? compute_term_scale(term) / total_scale
                                                           : 1 / static_cast<double>(terms.size());
        result.gains[term.column] += fraction * gain;
        result.counts[term.column] += fraction;
      }
    }
  }
  return result;
}

}  // namespace hornbeam
