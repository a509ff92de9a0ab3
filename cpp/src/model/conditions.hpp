// Evaluates the split conditions of a Model. Training and every prediction engine that reads raw
// values use these functions, so that they route a row identically. A `Row` is any type with the
// methods `value(feature)` and `category(column)`.
#pragma once

#include <algorithm>

#include "hornbeam/model.hpp"
#include "util/binary_search.hpp"

namespace hornbeam {

/// Returns the key of two categories in `CategoricalEncoding::pairs`.
inline std::uint64_t pack_category_pair(std::uint32_t first, std::uint32_t second) {
  return std::uint64_t{first} << 32 | second;
}

/// Returns the entry of two categories in the encoding of a column pair, or 0 if they have none.
inline std::size_t find_pair_entry(const CategoricalEncoding& encoding, std::uint32_t first,
                                   std::uint32_t second) {
  const std::vector<std::uint64_t>& pairs = encoding.pairs;
  if (pairs.empty()) return 0;
  const std::uint64_t key = pack_category_pair(first, second);
  const std::size_t index = count_below(pairs.data(), pairs.size() - 1, key);
  return pairs[index] == key ? index + 1 : 0;
}

inline std::uint32_t find_branch(const CategoricalSplit& split, std::uint32_t category) {
  const std::vector<std::uint32_t>& categories = split.categories;
  if (categories.empty()) return split.default_branch;
  const std::size_t index = count_below(categories.data(), categories.size() - 1, category);
  const std::uint32_t listed_branch = split.branches[index];
  const std::uint32_t default_branch = split.default_branch;
  // Arithmetic selection avoids an unpredictable branch.
  return default_branch + (categories[index] == category) * (listed_branch - default_branch);
}

inline bool goes_right(double value, double threshold, bool missing_left) {
  return (value > threshold) | ((value != value) & !missing_left);
}

template <class Row>
double evaluate_projection(const Projection& projection, const Row& row) {
  double sum = 0;
  for (const ProjectionTerm& term : projection) sum += term.evaluate(row.value(term.feature));
  return sum;
}

/// Writes the projection of `n_rows` rows to `out`. `get_values(feature)` returns the rows' values.
template <class GetValues>
void evaluate_projection_batch(const Projection& projection, const GetValues& get_values,
                               std::size_t n_rows, double* __restrict out) {
  std::fill_n(out, n_rows, 0);
  for (const ProjectionTerm term : projection) {
    const double* values = get_values(term.feature);
    for (std::size_t row = 0; row < n_rows; ++row) out[row] += term.evaluate(values[row]);
  }
}

/// Returns the child that `row` goes to, for a node whose type is known at compile time.
template <NodeType type, class Row>
const Node& find_child(const Tree& tree, const Node& node, const Row& row) {
  const Node* children = &tree.nodes[node.index];
  if constexpr (type == NodeType::kCategorical) {
    const CategoricalSplit& split = tree.categorical_splits[node.operand];
    return children[find_branch(split, row.category(split.column))];
  } else {
    const double value = type == NodeType::kThreshold
                             ? row.value(node.operand)
                             : evaluate_projection(tree.projections[node.operand], row);
    return children[goes_right(value, node.threshold, node.missing_left)];
  }
}

template <class Row>
const Node& find_child(const Tree& tree, const Node& node, const Row& row) {
  if (node.type == NodeType::kThreshold) return find_child<NodeType::kThreshold>(tree, node, row);
  if (node.type == NodeType::kOblique) return find_child<NodeType::kOblique>(tree, node, row);
  return find_child<NodeType::kCategorical>(tree, node, row);
}

template <class Row>
const Node& find_leaf_below(const Tree& tree, const Node& start, const Row& row) {
  const Node* node = &start;
  while (!node->is_leaf()) node = &find_child(tree, *node, row);
  return *node;
}

/// Calls `visit` with each projection term of a const or mutable Model, in file order.
template <class ModelType, class Visit>
void for_each_term(ModelType& model, const Visit& visit) {
  for (auto& tree : model.trees) {
    if (tree.projections.empty()) continue;
    for (const Node& node : tree.nodes) {
      if (node.type != NodeType::kOblique) continue;
      for (auto& term : tree.projections[node.operand]) visit(term);
    }
  }
}

/// Calls `visit` with each feature that a node reads.
template <class Visit>
void for_each_split_feature(const Tree& tree, const Node& node, const Visit& visit) {
  if (node.type == NodeType::kThreshold) visit(node.operand);
  if (node.type == NodeType::kCategorical) visit(tree.categorical_splits[node.operand].column);
  if (node.type != NodeType::kOblique) return;
  for (const ProjectionTerm& term : tree.projections[node.operand]) visit(term.feature);
}

}  // namespace hornbeam
