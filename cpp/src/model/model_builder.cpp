#include "hornbeam/model_builder.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "hornbeam/training.hpp"
#include "model/error_context.hpp"
#include "model/threshold_conversion.hpp"
#include "util/check.hpp"
#include "util/gradual_underflow.hpp"

namespace hornbeam {
namespace {

bool is_leaf(const SourceNode& node) {
  return node.left == SourceNode::kNone && node.right == SourceNode::kNone;
}

bool is_valid_index(std::int64_t index, std::size_t size) {
  return static_cast<std::uint64_t>(index) < size;
}

/// Returns the node indices in breadth-first order. Throws unless the nodes form one tree.
std::vector<std::size_t> order_nodes(const SourceTree& tree, std::size_t n_columns) {
  const std::size_t node_count = tree.nodes.size();
  require(node_count > 0 && node_count <= kMaxTreeNodes, "the node count must be from 1 to ",
          kMaxTreeNodes, "; got ", node_count);
  require(tree.n_outputs > 0 && tree.values.size() == node_count * tree.n_outputs, "got ",
          tree.values.size(), " values for ", node_count, " nodes and n_outputs=", tree.n_outputs,
          "; expected at least one output, and one value per node and output");
  std::vector<std::size_t> order{0};
  order.reserve(node_count);
  std::vector<bool> is_visited(node_count);
  is_visited[0] = true;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const SourceNode& node = tree.nodes[order[i]];
    if (is_leaf(node)) continue;
    require(is_valid_index(node.column, n_columns), "node ", order[i], " reads column ",
            node.column, ", which is out of range; the model has ", n_columns, " columns");
    if (node.category_set == SourceNode::kNone) {
      require(!std::isnan(node.threshold), "node ", order[i],
              " has a NaN threshold and no category set; a split needs one of the two");
    } else {
      require(is_valid_index(node.category_set, tree.category_sets.size()), "node ", order[i],
              " has category set ", node.category_set, ", which is out of range; the tree has ",
              tree.category_sets.size(), " sets");
    }
    for (const std::int64_t child : {node.left, node.right}) {
      require(is_valid_index(child, node_count), "node ", order[i], " has child ", child,
              ", which is out of range; the tree has ", node_count, " nodes");
      require(!is_visited[child], "node ", child, " has two parents, or is its own ancestor");
      is_visited[child] = true;
      order.push_back(child);
    }
  }
  require(order.size() + tree.n_deleted == node_count, "the root reaches ", order.size(),
          " nodes; expected ", node_count - tree.n_deleted);
  return order;
}

/// Computes the cover of every split, and every gain that is NaN, from the leaves upward.
void compute_covers_and_gains(SourceTree& tree, const std::vector<std::size_t>& order) {
  const std::size_t n_outputs = tree.n_outputs;
  const bool has_missing_gains = std::any_of(order.begin(), order.end(), [&](std::size_t i) {
    return !is_leaf(tree.nodes[i]) && std::isnan(tree.nodes[i].gain);
  });
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    SourceNode& node = tree.nodes[*index];
    if (is_leaf(node)) continue;
    const double left_cover = tree.nodes[node.left].cover;
    node.cover = left_cover + tree.nodes[node.right].cover;
    if (!has_missing_gains) continue;
    const double left_fraction = node.cover > 0 ? left_cover / node.cover : 0;
    double squared_distance = 0;
    for (std::size_t k = 0; k < n_outputs; ++k) {
      const double right_mean = tree.values[node.right * n_outputs + k];
      const double difference = tree.values[node.left * n_outputs + k] - right_mean;
      tree.values[*index * n_outputs + k] = right_mean + left_fraction * difference;
      squared_distance += difference * difference;
    }
    if (std::isnan(node.gain)) node.gain = left_cover * (1 - left_fraction) * squared_distance;
  }
}

/// A node of the converted tree that is queued for writing. A source node with three thresholds
/// becomes a split on the middle threshold, whose children split on the other two. Each of them has
/// a copy of the source's subtrees with half the cover and gain, which preserves SHAP values and
/// importances.
struct PendingNode {
  static constexpr std::uint32_t kMiddleThreshold = 1;

  std::uint32_t source_index;
  std::uint32_t threshold_index;  ///< kMiddleThreshold, except in those two children.
  double cover_fraction;
};

/// Sorts `values`, and returns the category of each value in the original order.
template <class Value>
std::vector<std::uint32_t> sort_vocabulary(std::vector<Value>& values, const std::string& label) {
  if constexpr (std::is_floating_point_v<Value>) {
    for (const Value value : values)
      require(!std::isnan(value), "column ", label, " has the category NaN; remove it");
  }
  std::vector<Value> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const auto duplicate = std::adjacent_find(sorted.begin(), sorted.end());
  if (duplicate != sorted.end()) {
    throw_invalid_input("column ", label, " lists a category twice, at sorted index ",
                        duplicate - sorted.begin(), "; categories must be distinct");
  }
  std::vector<std::uint32_t> categories;
  for (const Value& value : values) {
    const auto index = std::lower_bound(sorted.begin(), sorted.end(), value) - sorted.begin();
    categories.push_back(static_cast<std::uint32_t>(index + 1));
  }
  values = std::move(sorted);
  return categories;
}

}  // namespace

ModelBuilder::ModelBuilder(Model header, SourceRules rules)
    : model_(std::move(header)), rules_(rules) {
  const Schema& schema = model_.schema;
  require(model_.trees.empty() && schema.vocabularies.empty() &&
              schema.n_features() == schema.n_columns,
          "header must have no trees, vocabularies, derived features or encodings; "
          "use add_tree and set_categories");
  require(schema.n_columns <= kMaxColumns, "n_columns must be at most ", kMaxColumns, "; got ",
          schema.n_columns);
  for (const std::size_t size : {schema.names.size(), schema.kinds.size()}) {
    require(size == 0 || size == schema.n_columns, "names and kinds must be empty or have ",
            schema.n_columns, " elements, one per column; got ", size);
  }
  require(std::isfinite(rules.min_sentinel) && std::isfinite(rules.max_sentinel) &&
              rules.min_sentinel <= rules.max_sentinel,
          "the missing-value sentinels must form a finite interval; got [", rules.min_sentinel,
          ", ", rules.max_sentinel, "]");
}

void ModelBuilder::set_column_kind(std::uint32_t column, ColumnKind kind) {
  Schema& schema = model_.schema;
  require(column < schema.n_columns, "column ", column, " is out of range; the model has ",
          schema.n_columns, " columns");
  require(model_.trees.empty(), "column ", column, " must be configured before add_tree is called");
  if (kind == schema.kind(column)) return;
  schema.kinds.resize(schema.n_columns, ColumnKind::kNumber);
  schema.kinds[column] = kind;
}

void ModelBuilder::ignore_column(std::uint32_t column) {
  set_column_kind(column, ColumnKind::kEmpty);
}

void ModelBuilder::set_categories(std::uint32_t column, Vocabulary vocabulary,
                                  std::vector<std::uint32_t> codes) {
  const bool is_text = std::holds_alternative<std::vector<std::string>>(vocabulary.values);
  set_column_kind(column, is_text ? ColumnKind::kText : ColumnKind::kNumber);
  const std::string label = model_.schema.label(column);
  std::vector<std::uint32_t> categories =
      std::visit([&](auto& values) { return sort_vocabulary(values, label); }, vocabulary.values);
  require(codes.size() == categories.size() &&
              std::adjacent_find(codes.begin(), codes.end(), std::greater_equal<>()) == codes.end(),
          "column ", label, " needs strictly ascending codes, one per category; got ", codes.size(),
          " codes for ", categories.size(), " categories");
  model_.schema.vocabularies[column] = std::move(vocabulary);
  category_codes_[column] = {std::move(codes), std::move(categories)};
}

bool ModelBuilder::is_categorical(const SourceNode& node) const {
  return category_codes_.count(static_cast<std::uint32_t>(node.column)) > 0;
}

CategoricalSplit ModelBuilder::make_categorical_split(const SourceNode& node,
                                                      const SourceTree& source) const {
  const auto column = static_cast<std::uint32_t>(node.column);
  const auto& [codes, categories] = category_codes_.at(column);
  std::vector<std::uint32_t> left;
  if (node.category_set != SourceNode::kNone) {
    for (const std::uint32_t code : source.category_sets[node.category_set]) {
      const auto match = std::lower_bound(codes.begin(), codes.end(), code);
      if (match == codes.end() || *match != code) {
        throw_invalid_input("a category set contains the code ", code, ", but column ",
                            model_.schema.label(column), " has no category with that code");
      }
      left.push_back(categories[match - codes.begin()]);
    }
  } else {
    const ConvertedThresholds thresholds = convert_threshold(node, rules_);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (thresholds.goes_left(codes[i])) left.push_back(categories[i]);
    }
  }
  std::sort(left.begin(), left.end());
  left.erase(std::unique(left.begin(), left.end()), left.end());

  // Missing values take the default branch, so the split lists the categories of the other branch.
  CategoricalSplit split{column, 2, !node.missing_left, {}, {}};
  if (node.missing_left) {
    std::vector<std::uint32_t> all_categories(model_.schema.vocabularies.at(column).size());
    std::iota(all_categories.begin(), all_categories.end(), 1);
    std::set_difference(all_categories.begin(), all_categories.end(), left.begin(), left.end(),
                        std::back_inserter(split.categories));
  } else {
    split.categories = std::move(left);
  }
  split.branches.assign(split.categories.size(), node.missing_left);
  return split;
}

std::size_t ModelBuilder::prepare_tree(SourceTree& source) {
  const Schema& schema = model_.schema;
  const std::vector<std::size_t> order = order_nodes(source, schema.n_columns);
  compute_covers_and_gains(source, order);
  // The sizes are doubles because duplication can make them exponential in the depth.
  std::vector<double> subtree_sizes(source.nodes.size(), 1);
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    SourceNode& node = source.nodes[*index];
    if (is_leaf(node)) continue;
    const bool has_category_set = node.category_set != SourceNode::kNone;
    if (schema.kind(node.column) == ColumnKind::kEmpty ||
        (has_category_set && !is_categorical(node))) {
      throw_invalid_input("node ", *index, " reads column ", schema.label(node.column),
                          ", which has no categories; declare them with set_categories");
    }
    if (!has_category_set && sends_all_numbers_right(node, rules_)) {
      std::swap(node.left, node.right);
      node.missing_left = !node.missing_left;
    }
    const double size = 1 + subtree_sizes[node.left] + subtree_sizes[node.right];
    const bool is_duplicated = node.sentinels_are_missing && !is_categorical(node) &&
                               convert_threshold(node, rules_).has_three_values;
    subtree_sizes[*index] = is_duplicated ? 1 + 2 * size : size;
  }
  n_copied_nodes_ += subtree_sizes[0] - static_cast<double>(order.size());
  require(n_copied_nodes_ <= kMaxCopiedNodes, "treating ", rules_.max_sentinel,
          " as missing would need over ", kMaxCopiedNodes,
          " more nodes; fit the source model with NaN for missing values");
  return static_cast<std::size_t>(subtree_sizes[0]);
}

Tree ModelBuilder::convert_tree(const SourceTree& source, std::size_t node_count) const {
  constexpr std::uint32_t kMiddle = PendingNode::kMiddleThreshold;
  Tree tree;
  tree.first_output = source.first_output;
  tree.n_outputs = source.n_outputs;
  tree.weight = source.weight;
  tree.nodes.resize(node_count);
  // Equal vectors, which are common among the pure leaves of a classification forest, are stored
  // once.
  std::unordered_map<std::string_view, std::uint32_t> row_by_values;
  std::vector<PendingNode> queue{{0, kMiddle, 1}};
  queue.reserve(node_count);
  for (std::uint32_t i = 0, n_leaves = 0, n_rows = 0; i < queue.size(); ++i) {
    const auto [source_index, threshold_index, fraction] = queue[i];
    const SourceNode& source_node = source.nodes[source_index];
    Node& node = tree.nodes[i];
    node.cover = fraction * source_node.cover;
    if (is_leaf(source_node)) {
      const double* values = &source.values[std::size_t{source_index} * tree.n_outputs];
      const std::string_view key(reinterpret_cast<const char*>(values),
                                 tree.n_outputs * sizeof *values);
      node.operand =
          tree.n_outputs > 1 ? row_by_values.try_emplace(key, n_rows).first->second : n_rows;
      if (node.operand == n_rows) {
        tree.leaf_values.insert(tree.leaf_values.end(), values, values + tree.n_outputs);
        ++n_rows;
      }
      node.index = n_leaves++;
      continue;
    }
    node.index = static_cast<std::uint32_t>(queue.size());
    node.gain = threshold_index == kMiddle ? fraction * source_node.gain : 0;
    node.missing_left = source_node.missing_left;
    if (is_categorical(source_node)) {
      node.type = NodeType::kCategorical;
      node.operand = static_cast<std::uint32_t>(tree.categorical_splits.size());
      tree.categorical_splits.push_back(make_categorical_split(source_node, source));
    } else {
      const ConvertedThresholds thresholds = convert_threshold(source_node, rules_);
      node.type = NodeType::kThreshold;
      node.operand = static_cast<std::uint32_t>(source_node.column);
      node.threshold = thresholds.values[thresholds.has_three_values ? threshold_index : 0];
      if (thresholds.has_three_values && threshold_index == kMiddle) {
        queue.push_back({source_index, 0, fraction / 2});
        queue.push_back({source_index, 2, fraction / 2});
        continue;
      }
    }
    for (const std::int64_t child : {source_node.left, source_node.right})
      queue.push_back({static_cast<std::uint32_t>(child), kMiddle, fraction});
  }
  return tree;
}

void ModelBuilder::add_tree(SourceTree source) try {
  const GradualUnderflowScope gradual_underflow;
  const std::size_t node_count = prepare_tree(source);
  model_.trees.push_back(convert_tree(source, node_count));
} catch (const InvalidInput& error) {
  rethrow_with_location(error, "tree", model_.trees.size());
}

Model ModelBuilder::finish() && {
  model_.validate();
  return std::move(model_);
}

}  // namespace hornbeam
