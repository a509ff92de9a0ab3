#include "features/encoding/model_encodings.hpp"

#include <numeric>
#include <optional>
#include <utility>

#include "model/conditions.hpp"

namespace hornbeam {
namespace {

std::optional<std::uint32_t> find_feature(const Schema& schema, const CategoricalEncoding& encoding,
                                          const EncodedFeature& encoded_feature) {
  std::uint32_t feature = schema.n_columns;
  for (const CategoricalEncoding& other : schema.encodings) {
    for (const EncodedFeature& candidate : other.encoded_features) {
      if (other.columns == encoding.columns &&
          candidate.target_index == encoded_feature.target_index &&
          candidate.values == encoded_feature.values && other.pairs == encoding.pairs)
        return feature;
      ++feature;
    }
  }
  return {};
}

}  // namespace

std::vector<std::uint32_t> merge_encodings(Schema& schema, const Schema& other) {
  std::vector<std::uint32_t> new_indices(other.n_columns);
  std::iota(new_indices.begin(), new_indices.end(), 0);
  for (const CategoricalEncoding& encoding : other.encodings) {
    CategoricalEncoding additions{encoding.columns, encoding.pairs, {}};
    for (const EncodedFeature& encoded_feature : encoding.encoded_features) {
      const std::optional<std::uint32_t> match = find_feature(schema, encoding, encoded_feature);
      new_indices.push_back(
          match.value_or(schema.n_features() + additions.encoded_features.size()));
      if (!match) additions.encoded_features.push_back(encoded_feature);
    }
    if (!additions.encoded_features.empty()) schema.encodings.push_back(std::move(additions));
  }
  return new_indices;
}

void renumber_features(Tree& tree, const std::vector<std::uint32_t>& new_indices) {
  for (Node& node : tree.nodes) {
    if (node.type == NodeType::kThreshold) node.operand = new_indices[node.operand];
  }
  for (Projection& projection : tree.projections) {
    for (ProjectionTerm& term : projection) term.feature = new_indices[term.feature];
  }
}

void drop_unused_encoded_features(Model& model) {
  Schema& schema = model.schema;
  if (schema.encodings.empty()) return;
  std::vector<std::uint32_t> new_indices(schema.n_features());
  std::vector<bool> is_used(schema.n_features());
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes)
      for_each_split_feature(tree, node, [&](std::uint32_t feature) { is_used[feature] = true; });
  }
  std::iota(new_indices.begin(), new_indices.begin() + schema.n_columns, 0);
  std::uint32_t old_index = schema.n_columns;
  std::uint32_t new_index = schema.n_columns;
  for (CategoricalEncoding& encoding : std::exchange(schema.encodings, {})) {
    for (EncodedFeature& encoded_feature : std::exchange(encoding.encoded_features, {})) {
      const std::uint32_t feature = old_index++;
      if (!is_used[feature]) continue;
      new_indices[feature] = new_index++;
      encoding.encoded_features.push_back(std::move(encoded_feature));
    }
    if (!encoding.encoded_features.empty()) schema.encodings.push_back(std::move(encoding));
  }
  for (Tree& tree : model.trees) renumber_features(tree, new_indices);
}

}  // namespace hornbeam
