#include "predict/engines/quantized/precomputed_conditions.hpp"

#include "data/columns/read_column.hpp"

namespace hornbeam {
namespace {

/// With more conditions in a tree, evaluating all is slower than a traversal that evaluates a few.
constexpr std::size_t kMaxTreeConditions = 256;
constexpr std::size_t kMaxTableBytes = 64 << 20;

template <class Key>
std::uint32_t find_or_add_input(std::map<Key, std::uint32_t>& inputs, const Key& key) {
  return inputs.try_emplace(key, inputs.size()).first->second;
}

}  // namespace

bool PrecomputedConditions::Condition::operator==(const Condition& other) const {
  return threshold == other.threshold && missing_left == other.missing_left &&
         category_input == other.category_input && branch_table == other.branch_table &&
         terms == other.terms;
}

auto PrecomputedConditions::make_condition(const Tree& tree, const Node& node, const Schema& schema)
    -> Condition {
  Condition condition;
  if (node.type == NodeType::kOblique) {
    condition = {tree.projections[node.operand], node.threshold, node.missing_left, 0, {}};
    for (ProjectionTerm& term : condition.terms) {
      term.feature =
          find_or_add_input(value_inputs_, {term.feature, term.bounds.lower, term.bounds.upper});
    }
    return condition;
  }
  const CategoricalSplit& split = tree.categorical_splits[node.operand];
  const std::size_t size = 16 * ceil_divide(schema.vocabularies.at(split.column).size() + 1, 16);
  condition.category_input = find_or_add_input(category_inputs_, split.column);
  std::vector<std::int8_t>& table = condition.branch_table;
  table.assign(size, encode_branch(split.default_branch));
  for (std::size_t i = 0; i < split.categories.size(); ++i)
    table[split.categories[i]] = encode_branch(split.branches[i]);
  if (size <= kernels_->max_shuffle_table_size) {
    for (std::size_t i = size; i-- > 16;) table[i] ^= table[i - 16];
  }
  return condition;
}

/// A multiway split becomes a balanced subtree of threshold splits on the branch index. Returns
/// false if a limit is exceeded.
bool PrecomputedConditions::append_tree(const Tree& source, const Schema& schema,
                                        std::size_t n_features) {
  /// A node of the rewritten tree, which selects among some `branches` of a node of `source`.
  struct PendingNode {
    std::size_t source_index;
    Range branches;  // empty means all, before the node's condition has an index
    std::size_t condition_index;
  };
  std::vector<Condition>& conditions = conditions_.emplace_back();
  Tree& tree = trees_.emplace_back();
  tree.leaf_values = source.leaf_values;
  tree.first_output = source.first_output;
  tree.n_outputs = source.n_outputs;
  std::vector<PendingNode> queue{{0, {}, 0}};
  for (std::size_t i = 0; i < queue.size(); ++i) {
    auto [source_index, branches, condition_index] = queue[i];
    const Node& source_node = source.nodes[source_index];
    Node& node = tree.nodes.emplace_back(source_node);
    if (source_node.is_leaf()) continue;
    if (branches.size() == 0) {
      branches = {0, source.n_children(source_node)};
      if (source_node.type != NodeType::kThreshold) {
        Condition condition = make_condition(source, source_node, schema);
        condition_index =
            std::find(conditions.begin(), conditions.end(), condition) - conditions.begin();
        if (condition_index == conditions.size())
          table_bytes_ += conditions.emplace_back(std::move(condition)).branch_table.size();
        if (conditions.size() > kMaxTreeConditions || table_bytes_ > kMaxTableBytes) return false;
      }
    }
    const std::size_t middle = (branches.begin + branches.end) / 2;
    node.index = static_cast<std::uint32_t>(queue.size());
    for (const Range side : {Range{branches.begin, middle}, Range{middle, branches.end}}) {
      queue.push_back(side.size() == 1 ? PendingNode{source_node.index + side.begin, {}, 0}
                                       : PendingNode{source_index, side, condition_index});
    }
    if (source_node.type == NodeType::kThreshold) continue;
    node.type = NodeType::kThreshold;
    node.operand = static_cast<std::uint32_t>(n_features + condition_index);
    node.threshold = static_cast<double>(middle);
    node.missing_left = true;
  }
  return true;
}

std::optional<PrecomputedConditions> PrecomputedConditions::compile(TreeSpan trees,
                                                                    const Schema& schema,
                                                                    std::size_t n_features,
                                                                    Executor& executor) {
  if (n_features + kMaxTreeConditions > kMaxTreeNodes) return {};  // Node::operand would overflow
  PrecomputedConditions result;
  for (const Tree& tree : trees) {
    executor.check_cancelled(0);
    if (!result.append_tree(tree, schema, n_features)) return {};
  }
  return result;
}

void PrecomputedConditions::read_inputs(const TableView& features, ConditionInputs& inputs) const {
  const std::size_t n_rows = features.n_rows();
  ensure_size(inputs.values, value_inputs_.size() * kBlockRows);
  ensure_size(inputs.categories, category_inputs_.size() * kBlockRows);
  ensure_size(inputs.byte_categories, category_inputs_.size() * kBlockRows);
  for (const auto& [key, input] : value_inputs_) {
    const auto [feature, lower, upper] = key;
    double* values = &inputs.values[input * kBlockRows];
    read_column(features.column(feature), nullptr, {0, n_rows}, values);
    for (std::size_t i = 0; i < n_rows; ++i) values[i] = ClipBounds{lower, upper}.clip(values[i]);
    std::fill(values + n_rows, values + kBlockRows, 0);
  }
  for (const auto& [feature, input] : category_inputs_) {
    const auto* categories = static_cast<const std::uint32_t*>(features.column(feature).data);
    for (std::size_t row = 0, index = input * kBlockRows; row < kBlockRows; ++row, ++index) {
      const std::uint32_t category = row < n_rows ? categories[row] : 0;
      inputs.categories[index] = category;
      inputs.byte_categories[index] = static_cast<std::int8_t>(category);
    }
  }
}

void PrecomputedConditions::evaluate_conditions(const Tree& tree, const ConditionInputs& inputs,
                                                std::int8_t* out) const {
  for (const Condition& condition : conditions_[static_cast<std::size_t>(&tree - trees_.data())]) {
    const std::int8_t* table = condition.branch_table.data();
    const std::size_t table_size = condition.branch_table.size();
    const std::size_t input_offset = condition.category_input * kBlockRows;
    if (table_size == 0) {
      kernels_->evaluate_oblique_split(condition.terms.data(), condition.terms.size(),
                                       inputs.values.data(), condition.threshold,
                                       condition.missing_left, out);
    } else if (table_size <= kernels_->max_shuffle_table_size) {
      kernels_->look_up_branches(table, table_size / 16, &inputs.byte_categories[input_offset],
                                 out);
    } else {
      const std::uint32_t* categories = &inputs.categories[input_offset];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kBlockRows; ++i) out[i] = table[categories[i]];
    }
    out += kBlockRows;
  }
}

}  // namespace hornbeam
