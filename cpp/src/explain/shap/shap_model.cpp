#include "explain/shap/shap_model.hpp"

#include <numeric>
#include <tuple>
#include <unordered_map>

#include "explain/cover_fractions.hpp"
#include "model/conditions.hpp"
#include "util/check.hpp"
#include "util/digest.hpp"

namespace hornbeam {
namespace {

constexpr std::uint32_t kNone = BinaryNode::kNone;
/// Interaction values need memory for each pair of accumulated players, so their number is limited.
constexpr std::size_t kMaxSharedComposites = 256;
/// A projection is shared if at least this many splits read it.
constexpr std::size_t kMinSharedUseCount = 3;

/// Hashes and compares projections by value.
struct ProjectionKeyTraits {
  std::size_t operator()(const Projection* projection) const {
    Digest digest;
    for (const ProjectionTerm& term : *projection) digest << term.feature << term.weight;
    return digest.bits();
  }
  bool operator()(const Projection* a, const Projection* b) const { return *a == *b; }
};

/// Maps every feature and projection to its player.
struct PlayerMap {
  std::vector<std::uint32_t> by_feature;
  std::vector<std::vector<std::uint32_t>> by_projection;  ///< Indexed by tree and projection.

  std::uint32_t get_player(const Tree& tree, std::size_t tree_index, const Node& node) const {
    if (node.type == NodeType::kOblique) return by_projection[tree_index][node.operand];
    if (node.type == NodeType::kThreshold) return by_feature[node.operand];
    return by_feature[tree.categorical_splits[node.operand].column];
  }
};

/// Creates `model.composites`: first the column pairs, then the shared projections, then the rest.
PlayerMap assign_players(ShapModel& model, Executor& executor) {
  const std::vector<Tree>& trees = model.source->trees;
  const FeatureSources sources(model.source->schema);
  std::vector<CompositePlayer>& composites = model.composites;
  const auto get_next_player = [&] {
    return static_cast<std::uint32_t>(model.n_columns + composites.size());
  };
  PlayerMap players{model.input_indices, {}};

  std::map<std::uint64_t, std::uint32_t> player_by_pair;
  for (std::size_t i = model.n_columns; i < model.features.size(); ++i) {
    const std::uint32_t feature = model.features[i];
    const FeatureSource source = sources.get_source(feature);
    const auto [low, high] = std::minmax(source.first_column, source.second_column);
    players.by_feature[feature] = model.input_indices[low];
    if (low == high) continue;
    const auto [entry, is_new] =
        player_by_pair.try_emplace(pack_category_pair(low, high), get_next_player());
    if (is_new) sources.append_column_terms({feature, 1}, composites.emplace_back().terms);
    players.by_feature[feature] = entry->second;
  }

  struct Usage {
    std::size_t count = 0;
    std::uint32_t player = kNone;
  };
  std::unordered_map<const Projection*, Usage, ProjectionKeyTraits, ProjectionKeyTraits> usages;
  std::vector<std::pair<const Projection*, Usage*>> occurrences;
  for (const Tree& tree : trees) {
    executor.check_cancelled(0);
    for (const Projection& projection : tree.projections) {
      Usage& usage = usages[&projection];
      ++usage.count;
      occurrences.emplace_back(&projection, &usage);
    }
  }
  for (const bool is_shared_pass : {true, false}) {
    for (const auto& [projection, usage] : occurrences) {
      const bool can_share =
          usage->count >= kMinSharedUseCount && composites.size() < kMaxSharedComposites;
      if (usage->player != kNone || (is_shared_pass && !can_share)) continue;
      usage->player = get_next_player();
      composites.push_back({{}, projection});
      for (const ProjectionTerm& term : *projection)
        sources.append_column_terms(term, composites.back().terms);
    }
    if (is_shared_pass)
      model.n_shared_composites = std::min(composites.size(), kMaxSharedComposites);
  }
  auto occurrence = occurrences.begin();
  for (const Tree& tree : trees) {
    for (std::uint32_t& player : players.by_projection.emplace_back(tree.projections.size()))
      player = occurrence++->second->player;
  }
  return players;
}

/// Sets `previous_edge` and `path_fraction` of every node, and `tree.max_path_players`.
void link_repeated_players(BinarizedTree& tree) {
  std::vector<std::uint32_t> path(tree.n_levels);
  std::vector<std::uint32_t> last_node_by_player(tree.players.size(), kNone);
  std::size_t n_path_players = 0;
  const auto enter_node = [&](std::uint32_t index) {
    BinaryNode& node = tree.nodes[index];
    const std::uint32_t previous_index = std::exchange(last_node_by_player[node.player], index);
    if (previous_index == kNone) {
      node.previous_edge = kNone;
      node.path_fraction = 1;
      tree.max_path_players = std::max(tree.max_path_players, ++n_path_players);
      return;
    }
    const BinaryNode& previous = tree.nodes[previous_index];
    const std::uint32_t side = tree.nodes[path[previous.depth + 1]].side;
    node.previous_edge = 2 * previous_index + side;
    node.path_fraction =
        previous.path_fraction * (side ? 1 - previous.left_fraction : previous.left_fraction);
  };
  traverse_depth_first(tree, path.data(), enter_node, [&](std::uint32_t index) {
    const BinaryNode& node = tree.nodes[index];
    last_node_by_player[node.player] = node.previous_edge == kNone ? kNone : node.previous_edge / 2;
    n_path_players -= node.previous_edge == kNone;
  });
}

/// Returns a node that sends the branches of `split` from `first_right_branch` on to the right.
BinaryNode convert_condition(const ShapModel& model, const Tree& tree, const Node& split,
                             std::uint32_t player, std::size_t first_right_branch) {
  BinaryNode node{};
  node.threshold = split.threshold;
  node.missing_left = split.missing_left;
  node.operand = split.operand;
  if (split.type == NodeType::kThreshold) {
    node.operand = model.input_indices[split.operand];
  } else if (split.type == NodeType::kOblique) {
    if (player >= model.n_accumulated_players())
      node.type = BinarySplitType::kProjection;
    else
      node.operand = static_cast<std::uint32_t>(model.features.size() + player - model.n_columns);
  } else if (const CategoricalSplit& categorical = tree.categorical_splits[split.operand];
             model.source->schema.vocabularies.at(categorical.column).size() >= 64) {
    node.type = BinarySplitType::kCategorySet;
    node.first_right_branch = static_cast<std::uint8_t>(first_right_branch);
  } else {
    node.type = BinarySplitType::kCategoryMask;
    node.operand = model.input_indices[categorical.column];
    const bool is_default_right = categorical.default_branch >= first_right_branch;
    node.right_categories = is_default_right ? ~std::uint64_t{0} : 0;
    for (std::size_t i = 0; i < categorical.categories.size(); ++i) {
      const bool differs = (categorical.branches[i] >= first_right_branch) != is_default_right;
      node.right_categories ^= std::uint64_t{differs} << categorical.categories[i];
    }
  }
  return node;
}

/// A range of two or more branches of a split that has not been converted yet.
struct PendingSplit {
  const Node* split;
  Range branches;
  std::uint32_t depth;
  std::uint8_t side;
};

/// Bisects each multiway split recursively by branch index. `local_players` is scratch memory that
/// maps each player to its index in this tree; all its elements are kNone between calls.
BinarizedTree binarize_tree(const ShapModel& model, const PlayerMap& players,
                            std::size_t tree_index, std::vector<std::uint32_t>& local_players) {
  const Tree& source = model.source->trees[tree_index];
  BinarizedTree tree{&source, {}, {}};
  if (source.nodes[0].is_leaf()) return tree;
  local_players.resize(model.n_columns + model.composites.size(), kNone);
  tree.nodes.reserve(source.n_leaves() - 1);
  const std::vector<double> fractions = compute_cover_fractions(source);
  std::vector<PendingSplit> stack{
      {&source.nodes[0], {0, source.n_children(source.nodes[0])}, 0, 0}};
  while (!stack.empty()) {
    const auto [split, branches, depth, side] = stack.back();
    stack.pop_back();
    const std::size_t middle = (branches.begin + branches.end) / 2;
    const std::uint32_t player = players.get_player(source, tree_index, *split);
    BinaryNode node = convert_condition(model, source, *split, player, middle);
    node.depth = depth;
    node.side = side;
    const auto sum_fractions = [&, begin = branches.begin,
                                first_child = split->index](std::size_t end) {
      return std::accumulate(&fractions[first_child] + begin, &fractions[first_child] + end, 0.0);
    };
    const double total = sum_fractions(branches.end);
    node.left_fraction = total > 0 ? sum_fractions(middle) / total : 0.5;
    // The right child is pushed first, so that the left subtree is emitted first.
    for (const std::uint8_t child_side : {1, 0}) {
      const Range half = child_side ? Range{middle, branches.end} : Range{branches.begin, middle};
      const Node& child = source.nodes[split->index + half.begin];
      const bool is_leaf = half.size() == 1 && child.is_leaf();
      node.leaf_rows[child_side] = is_leaf ? child.operand : kNone;
      if (half.size() > 1)
        stack.push_back({split, half, depth + 1, child_side});
      else if (!is_leaf)
        stack.push_back({&child, {0, source.n_children(child)}, depth + 1, child_side});
    }
    if (local_players[player] == kNone) {
      local_players[player] = static_cast<std::uint32_t>(tree.players.size());
      tree.players.push_back(player);
    }
    node.player = local_players[player];
    tree.nodes.push_back(node);
    tree.n_levels = std::max<std::size_t>(tree.n_levels, depth + 1);
  }
  for (const std::uint32_t player : tree.players) local_players[player] = kNone;
  link_repeated_players(tree);
  return tree;
}

/// Computes `model.expected_values` and the `steps` of every projection.
void compute_expectations(ShapModel& model, const PlayerMap& players, Executor& executor) {
  model.expected_values = model.source->base_scores;
  std::vector<double> subtree_means;
  for (std::size_t tree_index = 0; tree_index < model.trees.size(); ++tree_index) {
    executor.check_cancelled(0);
    const Tree& tree = model.source->trees[tree_index];
    const std::vector<double> fractions = compute_cover_fractions(tree);
    std::vector<double> probabilities = fractions;  // The probability of reaching each node.
    for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
      const Node& node = tree.nodes[i];
      for (std::size_t child = 0; child < tree.n_children(node); ++child)
        probabilities[node.index + child] *= probabilities[i];
      for (std::size_t k = 0; node.is_leaf() && k < tree.n_outputs; ++k)
        model.expected_values[tree.first_output + k] +=
            probabilities[i] * tree.get_leaf_values(node)[k];
    }
    if (tree.projections.empty()) continue;
    subtree_means.resize(tree.nodes.size());
    for (std::uint32_t k = 0; k < tree.n_outputs; ++k) {
      for (std::size_t i = tree.nodes.size(); i-- > 0;) {
        const Node& node = tree.nodes[i];
        subtree_means[i] = node.is_leaf() ? tree.get_leaf_values(node)[k] : 0;
        for (std::size_t child = node.index; child < node.index + tree.n_children(node); ++child)
          subtree_means[i] += fractions[child] * subtree_means[child];
        if (node.type != NodeType::kOblique) continue;
        const double left_mean = subtree_means[node.index];
        const double right_mean = subtree_means[node.index + 1];
        if (left_mean == right_mean) continue;
        const std::uint32_t player = players.get_player(tree, tree_index, node);
        model.composites[player - model.n_columns].steps.push_back(
            {tree.first_output + k, node.threshold, probabilities[i] * (right_mean - left_mean)});
      }
    }
  }
  for (double& value : model.expected_values) value *= model.tree_weight;
  for (CompositePlayer& composite : model.composites) {
    std::vector<StepChange>& steps = composite.steps;
    std::stable_sort(steps.begin(), steps.end(), [](const StepChange& a, const StepChange& b) {
      return std::tie(a.output, a.threshold) < std::tie(b.output, b.threshold);
    });
    for (std::size_t i = 1; i < steps.size(); ++i) {
      steps[i].cumulative_change +=
          steps[i].output == steps[i - 1].output ? steps[i - 1].cumulative_change : 0;
    }
  }
}

}  // namespace

ShapModel::ShapModel(std::shared_ptr<const Model> source_model, Executor& executor)
    : source(std::move(source_model)),
      reader(*source),
      features(list_used_features(*source)),
      input_indices(source->schema.n_features()),
      trees(source->trees.size()) {
  require(source->aggregation != Aggregation::kWeightedMedian,
          "SHAP values require a sum or mean of trees, but this model is a weighted median, as in "
          "AdaBoostRegressor; use permutation_importances or partial_dependence instead");
  if (source->aggregation == Aggregation::kMean) tree_weight /= static_cast<double>(trees.size());
  for (std::uint32_t i = 0; i < features.size(); ++i) {
    input_indices[features[i]] = i;
    n_columns += features[i] < source->schema.n_columns;
  }
  const PlayerMap players = assign_players(*this, executor);
  std::vector<std::vector<std::uint32_t>> local_players(executor.n_workers());
  parallel_for(executor, trees.size(), [&](std::size_t tree_index, std::size_t worker) {
    trees[tree_index] = binarize_tree(*this, players, tree_index, local_players[worker]);
  });
  for (BinarizedTree& tree : trees) {
    const std::size_t n_points = choose_quadrature_size(tree.max_path_players);
    const auto [rule, is_new] = quadrature_rules.try_emplace(n_points);
    if (is_new) rule->second = make_quadrature_rule(n_points);
    tree.quadrature_points = &rule->second;
  }
  compute_expectations(*this, players, executor);
}

void ShapBlock::read_rows(const TableView& table, Range rows) {
  inputs_.read_rows(table, {nullptr, rows.begin, rows.size()});
  for (std::size_t i = 0; i < model_.n_shared_composites; ++i) {
    if (const Projection* projection = model_.composites[i].projection) {
      evaluate_projection_batch(
          *projection, [&](std::uint32_t feature) { return get_feature(feature); }, stride(),
          inputs_[model_.features.size() + i]);
    }
  }
}

}  // namespace hornbeam
