#include "predict/input/shared_projections.hpp"

#include <map>
#include <tuple>

#include "model/conditions.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxProjections = 512;
/// The mean number of splits per distinct projection must exceed this.
constexpr std::size_t kMinMeanUses = 8;

/// `imputed_value` is compared by its bits, because it may be NaN.
auto make_sort_key(const ProjectionTerm& term) {
  return std::tuple(term.feature, term.weight, bit_cast<std::int64_t>(term.imputed_value),
                    term.bounds.lower, term.bounds.upper);
}

struct ProjectionLess {
  bool operator()(const Projection& first, const Projection& second) const {
    return std::lexicographical_compare(
        first.begin(), first.end(), second.begin(), second.end(),
        [](const auto& a, const auto& b) { return make_sort_key(a) < make_sort_key(b); });
  }
};

}  // namespace

void append_projection_features(const std::vector<Projection>& projections,
                                std::size_t first_feature, FeatureColumns& features) {
  if (projections.empty()) return;
  double* columns[kMaxProjections];
  for (std::size_t i = 0; i < projections.size(); ++i)
    columns[i] = features.allocate_column<double>(first_feature + i);
  const TableView table = features.view();
  double values[kBlockRows];
  for (std::size_t first_row = 0; first_row < table.n_rows(); first_row += kBlockRows) {
    const Range rows{first_row, std::min(table.n_rows(), first_row + kBlockRows)};
    const auto read_feature = [&](std::size_t feature) {
      read_column(table.column(feature), nullptr, rows, values);
      return values;
    };
    for (std::size_t i = 0; i < projections.size(); ++i)
      evaluate_projection_batch(projections[i], read_feature, rows.size(), columns[i] + first_row);
  }
}

std::optional<SharedProjections> SharedProjections::compile(TreeSpan trees,
                                                            std::size_t n_features) {
  SharedProjections shared;
  std::map<Projection, std::uint32_t, ProjectionLess> feature_indices;
  std::size_t n_uses = 0;
  for (const Tree& tree : trees) {
    n_uses += tree.projections.size();
    for (const Projection& projection : tree.projections) {
      if (feature_indices.try_emplace(projection, n_features + feature_indices.size()).second)
        shared.projections.push_back(projection);
      if (feature_indices.size() > kMaxProjections) return {};
    }
  }
  const bool fits_node_operand = n_features + kMaxProjections <= kMaxTreeNodes;
  if (n_uses <= kMinMeanUses * feature_indices.size() || !fits_node_operand) return {};
  for (const Tree& source : trees) {
    Tree& tree = shared.trees.emplace_back();
    tree.nodes = source.nodes;
    tree.leaf_values = source.leaf_values;
    tree.categorical_splits = source.categorical_splits;
    tree.first_output = source.first_output;
    tree.n_outputs = source.n_outputs;
    tree.weight = source.weight;
    for (Node& node : tree.nodes) {
      if (node.type != NodeType::kOblique) continue;
      node.type = NodeType::kThreshold;
      node.operand = feature_indices.at(source.projections[node.operand]);
    }
  }
  return shared;
}

}  // namespace hornbeam
