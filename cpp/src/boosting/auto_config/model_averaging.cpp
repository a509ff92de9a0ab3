#include "boosting/auto_config/model_averaging.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "features/encoding/model_encodings.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

std::vector<double> normalize_weights(std::vector<double> weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

std::vector<double> compute_softmax(std::vector<double> logits) {
  for (double& value : logits) value = portable_exp(value);
  return normalize_weights(std::move(logits));
}

}  // namespace

std::vector<double> fit_ensemble_weights(
    std::size_t n_models, std::size_t n_rows,
    const std::function<double(const std::vector<double>&)>& compute_loss) {
  constexpr double kL2Strength = 2;
  constexpr double kMinWeight = 0.1;
  constexpr int kMaxPassCount = 8;
  if (n_models == 1) return {1};
  // Coordinate descent on the logits of the weights, with an L2 penalty relative to the loss.
  std::vector<double> logits(n_models);
  double best_cost = compute_loss(compute_softmax(logits));
  const double l2_penalty = kL2Strength * std::abs(best_cost) / static_cast<double>(n_rows);
  for (const double step_size : {1.0, 0.5}) {
    bool has_improved = true;
    for (int pass = 0; pass < kMaxPassCount && std::exchange(has_improved, false); ++pass) {
      for (std::size_t step = 0; step < 2 * n_models; ++step) {
        std::vector<double> candidate = logits;
        candidate[step / 2] += step % 2 ? -step_size : step_size;
        const double squared_norm =
            std::inner_product(candidate.begin(), candidate.end(), candidate.begin(), 0.0);
        const double cost = compute_loss(compute_softmax(candidate)) + l2_penalty * squared_norm;
        if (!(cost < best_cost)) continue;
        best_cost = cost;
        logits = candidate;
        has_improved = true;
      }
    }
  }
  std::vector<double> weights = compute_softmax(logits);
  for (double& weight : weights) weight = weight < kMinWeight ? 0 : weight;
  return normalize_weights(std::move(weights));
}

Model merge_models(std::vector<Model> models, const std::vector<double>& weights) {
  struct Round {
    double relative_position;  // The index of the round divided by its model's round count.
    Tree* first_tree;
  };
  Model& merged = models[0];
  std::vector<Round> rounds;
  for (std::size_t i = 0; i < models.size(); ++i) {
    Model& model = models[i];
    const std::vector<std::uint32_t> feature_map =
        merge_encodings(merged.schema, Schema(model.schema));
    if (i > 0) merged.schema.column_moments.merge(model.schema.column_moments);
    for (Tree& tree : model.trees) {
      renumber_features(tree, feature_map);
      for (double& value : tree.leaf_values) value *= weights[i];
      for (Node& node : tree.nodes) node.gain *= weights[i];
    }
    for (std::size_t round = 0; round < model.n_rounds(); ++round)
      rounds.push_back({static_cast<double>(round) / static_cast<double>(model.n_rounds()),
                        &model.trees[round * model.trees_per_round]});
  }
  std::stable_sort(rounds.begin(), rounds.end(),
                   [](Round a, Round b) { return a.relative_position < b.relative_position; });
  std::vector<Tree> trees;
  for (const Round round : rounds)
    std::move(round.first_tree, round.first_tree + merged.trees_per_round,
              std::back_inserter(trees));
  merged.trees = std::move(trees);
  return std::move(merged);
}

}  // namespace hornbeam
