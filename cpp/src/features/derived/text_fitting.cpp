#include "features/derived/text_fitting.hpp"

#include <cmath>
#include <map>

#include "data/columns/read_column.hpp"
#include "util/random.hpp"
#include "util/utf8.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// The limits on the n-grams of each type, and on their weights over all scores.
constexpr std::size_t kMaxNgramCount = 1 << 17, kMaxNgramWeights = 1 << 20;
constexpr std::size_t kMaxIndicatorCount = 16;
constexpr float kTextPenalties[] = {0.5, 2, 8};

/// Clips the extreme values, so that a few outliers do not determine the weights of their words.
void winsorize_values(std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const std::size_t tail_count = sorted.size() / 200;
  const double lower = sorted[tail_count], upper = sorted[sorted.size() - 1 - tail_count];
  if (lower == upper) return;
  for (double& value : values) value = std::clamp(value, lower, upper);
}

std::vector<float> standardize_values(const std::vector<double>& values,
                                      const std::vector<float>& weights) {
  double total_weight = 0, mean = 0, variance = 0;
  for (const float weight : weights) total_weight += weight;
  // Subtracting the first value keeps a constant exact.
  const auto get_value = [&](std::size_t i) { return values[i] - values[0] - mean; };
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) sum += weights[i] * get_value(i);
  mean = sum / total_weight;
  for (std::size_t i = 0; i < values.size(); ++i)
    variance += weights[i] * get_value(i) * get_value(i) / total_weight;
  // The bound keeps the value of a row of negligible weight finite.
  constexpr double kMaxMagnitude = 1e4;
  std::vector<float> result(values.size());
  for (std::size_t i = 0; variance > 0 && i < values.size(); ++i) {
    result[i] = static_cast<float>(
        std::clamp(get_value(i) / std::sqrt(variance), -kMaxMagnitude, kMaxMagnitude));
  }
  return result;
}

/// Accumulates a z-test of the covariance between a standardized target and another variable.
struct AssociationTest {
  double product_sum = 0, squared_product_sum = 0, squared_value_sum = 0;

  void add_observation(double target, double weighted_value) {
    product_sum += target * weighted_value;
    squared_product_sum += (target * weighted_value) * (target * weighted_value);
    squared_value_sum += weighted_value * weighted_value;
  }
  /// Of two estimates of the variance, the larger one is valid for a skewed target too.
  double compute_z_score() const {
    const double variance = std::max(squared_product_sum, squared_value_sum);
    return variance > 0 ? product_sum / std::sqrt(variance) : 0;
  }
};

/// Returns the z-score of the covariance of `scores` and `targets.values[score_index]`, and the
/// part of the target's sum of squares that a multiple of `scores` explains.
std::pair<double, double> evaluate_text_scores(const std::vector<float>& scores,
                                               const TextTargets& targets,
                                               std::size_t score_index) {
  AssociationTest test;
  double squared_sum = 0;
  for (std::size_t row = 0; row < scores.size(); ++row) {
    test.add_observation(targets.values[score_index][row], targets.weights[row] * scores[row]);
    squared_sum += targets.weights[row] * scores[row] * scores[row];
  }
  const double sum = test.product_sum;
  return {test.compute_z_score(), sum > 0 ? sum * sum / squared_sum : 0};
}

/// Returns the most influential tokens whose presence is significantly correlated with a target.
/// The threshold allows for the size of the vocabulary, so noise selects none.
std::vector<std::string> select_indicator_tokens(const std::vector<std::string_view>& texts,
                                                 const NgramMatrix& words,
                                                 const std::vector<double>& squared_weights,
                                                 const TextTargets& targets) {
  constexpr double kMinTokenZScore = 5.5;
  std::map<std::uint32_t, double> influence_by_key;
  for (const std::vector<float>& values : targets.values) {
    std::vector<AssociationTest> tests(words.keys.size());
    for (std::size_t row = 0; row < words.n_rows(); ++row) {
      for (std::size_t i = words.rows[row].begin; i < words.rows[row].end; ++i)
        tests[words.entries[i]].add_observation(values[row], targets.weights[row]);
    }
    for (std::size_t ngram = 0; ngram < tests.size(); ++ngram) {
      if (std::abs(tests[ngram].compute_z_score()) > kMinTokenZScore)
        influence_by_key[words.keys[ngram]] = squared_weights[ngram] * words.document_counts[ngram];
    }
  }
  // The matrix has only keys, so the tokens are recovered from the texts. That also omits bigrams.
  constexpr std::size_t kMaxScannedTexts = 4096;
  std::vector<std::pair<double, std::string>> candidates;
  TokenizedText text;
  for (std::size_t row = 0; row < texts.size();
       row += ceil_divide(texts.size(), kMaxScannedTexts)) {
    text.tokenize(texts[row]);
    for (std::size_t i = 0; i < text.n_tokens(); ++i) {
      if (const auto entry = influence_by_key.extract(compute_ngram_key(text.get_token(i))))
        candidates.emplace_back(-entry.mapped(), encode_utf8(text.get_token(i)));
    }
  }
  std::sort(candidates.begin(), candidates.end());
  std::vector<std::string> tokens;
  for (std::size_t i = 0; i < std::min(candidates.size(), kMaxIndicatorCount); ++i)
    tokens.push_back(candidates[i].second);
  return tokens;
}

/// Fits the models of one column, and holds the state that they share.
class TextFitter {
 public:
  TextFitter(const std::vector<std::string_view>& texts, const TextTargets& targets,
             const std::vector<std::uint8_t>& folds, Executor& executor)
      : texts_(texts), targets_(targets), folds_(folds), executor_(executor) {}

  FittedText fit_models() {
    // Character n-grams are the larger task, so they start first.
    parallel_for(executor_, 2, [&](std::size_t task, std::size_t worker) {
      const CancellationCheck check_cancelled = [&] { executor_.check_cancelled(worker); };
      const NgramType type = task == 0 ? NgramType::kCharacters : NgramType::kWords;
      matrices_[static_cast<std::size_t>(type)].emplace(
          texts_, type, std::min(kMaxNgramCount, kMaxNgramWeights / n_scores_), check_cancelled);
      if (type == NgramType::kWords) l2_penalty_ = choose_l2_penalty(check_cancelled);
    });
    result_.encoding.n_scores = static_cast<std::uint32_t>(n_scores_);
    for (std::size_t type = 0; type < 2; ++type) initialize_model(type);
    std::vector<double> z_scores(2 * n_scores_);
    parallel_for(executor_, z_scores.size(), [&](std::size_t task, std::size_t worker) {
      const std::size_t type = task < n_scores_, score_index = task % n_scores_;
      const RidgeSolution solution = fit_ngram_ridge(
          *matrices_[type], {targets_.values[score_index], targets_.weights, folds_, l2_penalty_},
          [&] { executor_.check_cancelled(worker); });
      store_weights(solution, type, score_index);
      z_scores[task] =
          evaluate_text_scores(solution.out_of_fold_scores, targets_, score_index).first;
    });
    constexpr double kMinScoreZScore = 4;
    result_.is_informative = *std::max_element(z_scores.begin(), z_scores.end()) > kMinScoreZScore;

    std::vector<double> squared_weights(matrices_[0]->keys.size());
    for (std::size_t i = 0; i < result_.encoding.words.weights.size(); ++i) {
      const double weight = result_.encoding.words.weights[i];
      squared_weights[key_orders_[0][i / n_scores_]] += weight * weight;
    }
    result_.encoding.tokens =
        select_indicator_tokens(texts_, *matrices_[0], squared_weights, targets_);
    return std::move(result_);
  }

 private:
  NgramModel& get_model(std::size_t type) {
    return type == 0 ? result_.encoding.words : result_.encoding.characters;
  }

  /// Cross-validates the word models of the first few scores.
  float choose_l2_penalty(const CancellationCheck& check_cancelled) const {
    constexpr std::size_t kMaxValidatedScores = 2;
    float best_penalty = kTextPenalties[std::size(kTextPenalties) - 1];
    double best_gain = 0;
    for (const float penalty : kTextPenalties) {
      double gain = 0;
      for (std::size_t k = 0; k < std::min(n_scores_, kMaxValidatedScores); ++k) {
        const RidgeSolution solution =
            fit_ngram_ridge(*matrices_[0], {targets_.values[k], targets_.weights, folds_, penalty},
                            check_cancelled);
        gain += evaluate_text_scores(solution.out_of_fold_scores, targets_, k).second;
      }
      if (gain <= best_gain) continue;
      best_gain = gain;
      best_penalty = penalty;
    }
    return best_penalty;
  }

  void initialize_model(std::size_t type) {
    const NgramMatrix& matrix = *matrices_[type];
    std::vector<std::uint32_t>& order = key_orders_[type];
    order = make_indices<std::uint32_t>(matrix.keys.size());
    std::sort(order.begin(), order.end(),
              [&](std::uint32_t a, std::uint32_t b) { return matrix.keys[a] < matrix.keys[b]; });
    NgramModel& model = get_model(type);
    for (const std::uint32_t ngram : order) {
      model.keys.push_back(matrix.keys[ngram]);
      model.idfs.push_back(matrix.idfs[ngram]);
    }
    model.weights.resize(order.size() * n_scores_);
    for (auto& weights : result_.fold_weights) weights[type].resize(model.weights.size());
  }

  /// Halves the weights, because a score is the mean of those of the two n-gram types.
  void store_weights(const RidgeSolution& solution, std::size_t type, std::size_t score_index) {
    for (std::size_t i = 0; i < key_orders_[type].size(); ++i) {
      float sum = 0;
      for (std::size_t fold = 0; fold < kTextFoldCount; ++fold) {
        const float weight = solution.weights[key_orders_[type][i]][fold] / 2;
        result_.fold_weights[fold][type][i * n_scores_ + score_index] = weight;
        sum += weight;
      }
      get_model(type).weights[i * n_scores_ + score_index] = sum / kTextFoldCount;
    }
  }

  const std::vector<std::string_view>& texts_;
  const TextTargets& targets_;
  const std::vector<std::uint8_t>& folds_;
  Executor& executor_;
  const std::size_t n_scores_ = targets_.values.size();
  // These two are indexed by NgramType.
  std::optional<NgramMatrix> matrices_[2];
  std::vector<std::uint32_t> key_orders_[2];  // The n-grams in ascending order of their keys.
  float l2_penalty_ = 0;
  FittedText result_;
};

}  // namespace

TextTargets::TextTargets(const TableView& targets, const std::vector<std::size_t>& class_counts,
                         const std::optional<ColumnView>& sample_weights) {
  const std::size_t row_count = targets.n_rows();
  std::vector<double> column(row_count, 1);
  if (sample_weights) read_column(*sample_weights, nullptr, {0, row_count}, column.data());
  const double mean_weight =
      std::accumulate(column.begin(), column.end(), 0.0) / static_cast<double>(row_count);
  for (const double weight : column) weights.push_back(static_cast<float>(weight / mean_weight));

  // Each class, or each numeric target, is an output. The first of two classes is redundant.
  std::size_t output_count = class_counts.empty() ? targets.n_columns() : 0;
  for (const std::size_t class_count : class_counts)
    output_count += class_count - (class_count == 2);
  const std::size_t score_count = std::min<std::size_t>(output_count, TextEncoding::kMaxScores);
  std::vector<std::vector<double>> sums(score_count, std::vector<double>(row_count));
  // With more outputs than scores, each score estimates a random signed sum of the outputs.
  const auto add_value = [&](std::size_t output, std::size_t row, double value) {
    if (output_count == score_count) {
      sums[output][row] = value;
      return;
    }
    const std::uint64_t signs = RandomKey(output + 1).bits();
    for (std::size_t k = 0; k < score_count; ++k) sums[k][row] += signs >> k & 1 ? value : -value;
  };
  for (std::size_t target = 0, first_output = 0; target < targets.n_columns(); ++target) {
    read_column(targets.column(target), nullptr, {0, row_count}, column.data());
    if (class_counts.empty()) {
      winsorize_values(column);
      const std::vector<float> standardized = standardize_values(column, weights);
      for (std::size_t row = 0; row < row_count; ++row) add_value(target, row, standardized[row]);
      continue;
    }
    const std::size_t first_class = class_counts[target] == 2;
    for (std::size_t row = 0; row < row_count; ++row) {
      const auto label = static_cast<std::size_t>(column[row]);
      if (label >= first_class) add_value(first_output + label - first_class, row, 1);
    }
    first_output += class_counts[target] - first_class;
  }
  for (const std::vector<double>& sum : sums) values.push_back(standardize_values(sum, weights));
}

FittedText fit_text_encoding(const std::vector<std::string_view>& texts, const TextTargets& targets,
                             const std::vector<std::uint8_t>& folds, Executor& executor) {
  return TextFitter(texts, targets, folds, executor).fit_models();
}

}  // namespace hornbeam
