#include "predict/engines/leaf_lookup_table.hpp"

#include <algorithm>

namespace hornbeam {

std::optional<LeafLookupTable> build_leaf_lookup_table(const Tree& tree) {
  const std::vector<Node>& nodes = tree.nodes;
  // Any tree may have 8 conditions, and a large one up to 16, with at most 16 entries per node.
  const std::size_t max_entries = std::clamp<std::size_t>(16 * nodes.size(), 1 << 8, 1 << 16);
  if (nodes.size() >= 2 * max_entries) return {};
  LeafLookupTable table;
  std::vector<std::uint32_t>& conditions = table.condition_nodes;
  std::vector<std::uint32_t> condition_by_node(nodes.size());
  for (std::uint32_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].is_leaf()) continue;
    const auto has_same_condition = [&](const Node& other) {
      return other.operand == nodes[i].operand && other.threshold == nodes[i].threshold;
    };
    std::uint32_t& condition = condition_by_node[i];
    while (condition < conditions.size() && !has_same_condition(nodes[conditions[condition]]))
      ++condition;
    if (std::size_t{2} << condition > max_entries) return {};
    if (condition == conditions.size()) conditions.push_back(i);
    if (nodes[conditions[condition]].missing_left != nodes[i].missing_left)
      table.missing_direction_conflicts.push_back(i);
  }
  table.leaves.resize(std::size_t{1} << conditions.size());
  for (std::uint32_t outcomes = 0; outcomes < table.leaves.size(); ++outcomes) {
    for (std::uint32_t& i = table.leaves[outcomes]; !nodes[i].is_leaf();)
      i = nodes[i].index + (outcomes >> (conditions.size() - 1 - condition_by_node[i]) & 1);
  }
  return table;
}

}  // namespace hornbeam
