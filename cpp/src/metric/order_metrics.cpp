#include "metric/order_metrics.hpp"

#include <cmath>

#include "objective/ranking.hpp"
#include "util/buffer.hpp"
#include "util/check.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

enum class Curve : std::uint8_t { kRoc, kPrecisionRecall };

/// Calls `visit(items, n_items)` for each group of equal scores, in descending order. The low 32
/// bits of an item are its sample index.
template <class Visit>
void for_each_tie_group(const double* scores, std::size_t n_rows, const Visit& visit) {
  Buffer<std::uint64_t> items(2 * n_rows);
  for (std::size_t i = 0; i < n_rows; ++i)
    items[i] = std::uint64_t{~to_sort_key(static_cast<float>(scores[i]) + 0.0f)} << 32 | i;
  const auto get_key = [](std::uint64_t item) { return item >> 32; };
  const std::uint64_t* sorted = radix_sort(&items[0], &items[n_rows], n_rows, get_key);
  for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
    while (end < n_rows && get_key(sorted[end]) == get_key(sorted[begin])) ++end;
    visit(sorted + begin, end - begin);
  }
}

double compute_auc(Curve curve, const Examples& examples, const std::vector<std::uint8_t>& labels,
                   const double* scores) {
  double true_positives = 0, false_positives = 0, area = 0;
  for_each_tie_group(scores, labels.size(), [&](const std::uint64_t* items, std::size_t n_items) {
    double tied_positives = 0, tied_negatives = 0;
    for (std::size_t i = 0; i < n_items; ++i) {
      const auto sample_index = static_cast<std::uint32_t>(items[i]);
      const double weight = examples.weight(sample_index);
      const double positive_weight = labels[sample_index] * weight;
      tied_positives += positive_weight;
      tied_negatives += weight - positive_weight;
    }
    true_positives += tied_positives;
    false_positives += tied_negatives;
    area += curve == Curve::kRoc
                ? tied_negatives * (true_positives - tied_positives / 2)
                : tied_positives * true_positives / (true_positives + false_positives);
  });
  return area / true_positives / (curve == Curve::kRoc ? false_positives : 1);
}

/// Prefix sums of weights that can be updated in logarithmic time.
class FenwickTree {
 public:
  explicit FenwickTree(std::size_t size) : sums_(size + 1), weights_(size) {}

  void add_weight(std::size_t index, double weight) {
    weights_[index] += weight;
    for (std::size_t i = index + 1; i < sums_.size(); i += i & -i) sums_[i] += weight;
  }
  /// Returns the total weight below `index`, plus half of the weight at `index`.
  double sum_below(std::size_t index) const {
    double total = weights_[index] / 2;
    for (std::size_t i = index; i > 0; i &= i - 1) total += sums_[i];
    return total;
  }

 private:
  std::vector<double> sums_;
  std::vector<double> weights_;
};

/// A bound of a row's time. When endpoints are sorted by time and then by type, a row is known to
/// precede every row whose lower bound comes after its upper bound.
struct Endpoint {
  double time;
  enum Type : std::uint8_t { kExactLower, kUpper, kCensoredLower } type;
  std::uint32_t sample_index;
};

std::vector<Endpoint> sort_endpoints(const Examples& examples) {
  std::vector<Endpoint> endpoints;
  for (std::uint32_t i = 0; i < examples.size(); ++i) {
    const double lower = examples.target(i);
    const double upper = examples.target(i, examples.n_targets() - 1);
    endpoints.push_back(
        {lower, lower == upper ? Endpoint::kExactLower : Endpoint::kCensoredLower, i});
    if (upper < HUGE_VAL) endpoints.push_back({upper, Endpoint::kUpper, i});
  }
  std::stable_sort(endpoints.begin(), endpoints.end(), [](Endpoint a, Endpoint b) {
    return a.time != b.time ? a.time < b.time : a.type < b.type;
  });
  return endpoints;
}

}  // namespace

MetricFunction make_auc_metric(const MetricContext& context) {
  const Curve curve =
      context.name == std::string_view("roc_auc") ? Curve::kRoc : Curve::kPrecisionRecall;
  const Examples& examples = context.examples;
  const std::size_t n_outputs = context.model.n_outputs();
  const bool has_binary_targets = examples.n_targets() == n_outputs;
  std::vector<std::pair<std::size_t, std::vector<std::uint8_t>>> labeled_outputs;
  for (std::size_t k = 0; k < n_outputs; ++k) {
    std::vector<std::uint8_t> labels(examples.size());
    for (std::size_t i = 0; i < labels.size(); ++i)
      labels[i] = has_binary_targets ? examples.target(i, k) == 1 : examples.target(i) == k;
    if (std::count(labels.begin(), labels.end(), !labels[0]) > 0)
      labeled_outputs.emplace_back(k, std::move(labels));
  }
  require(!labeled_outputs.empty(), "metric='", context.name, "' needs rows of two classes, but y",
          context.suffix, " has only one among the evaluated rows");
  return [curve, &examples, outputs = std::move(labeled_outputs)](const double* scores,
                                                                  Executor& executor) {
    const auto evaluate_output = [&](Range range) {
      const auto& [output, labels] = outputs[range.begin];
      return WeightedMean{compute_auc(curve, examples, labels, scores + output * labels.size()), 1};
    };
    return compute_blockwise_mean(executor, outputs.size(), 1, evaluate_output).value();
  };
}

MetricFunction make_concordance_metric(const MetricContext& context) {
  const Examples& examples = context.examples;
  std::vector<Endpoint> sorted_endpoints = sort_endpoints(examples);
  double earlier_weight = 0, pair_weight = 0;
  for (const Endpoint endpoint : sorted_endpoints) {
    const double weight = examples.weight(endpoint.sample_index);
    if (endpoint.type == Endpoint::kUpper) {
      earlier_weight += weight;
    } else {
      pair_weight += earlier_weight * weight;
    }
  }
  require(pair_weight > 0,
          "metric='concordance' needs two rows whose order in time is known, but y", context.suffix,
          " has none among the evaluated rows");

  const bool predicts_time =
      get_loss_descriptor(*context.params.loss).prediction_type == PredictionType::kSurvivalTime;
  return [&examples, predicts_time, pair_weight, endpoints = std::move(sorted_endpoints)](
             const double* scores, Executor&) {
    std::vector<std::uint32_t> tie_groups(examples.size());
    std::uint32_t n_groups = 0;
    for_each_tie_group(scores, examples.size(),
                       [&](const std::uint64_t* items, std::size_t n_items) {
                         for (std::size_t i = 0; i < n_items; ++i)
                           tie_groups[static_cast<std::uint32_t>(items[i])] = n_groups;
                         ++n_groups;
                       });
    // Sums the weights of the pairs in which the earlier row has the higher score.
    FenwickTree earlier_rows(n_groups);
    double descending_weight = 0;
    for (const Endpoint endpoint : endpoints) {
      const double weight = examples.weight(endpoint.sample_index);
      if (endpoint.type == Endpoint::kUpper) {
        earlier_rows.add_weight(tie_groups[endpoint.sample_index], weight);
      } else {
        descending_weight += weight * earlier_rows.sum_below(tie_groups[endpoint.sample_index]);
      }
    }
    return predicts_time ? 1 - descending_weight / pair_weight : descending_weight / pair_weight;
  };
}

MetricFunction make_ndcg_metric(const MetricContext& context) {
  return make_ndcg_function(context.examples, context.cutoff);
}

}  // namespace hornbeam
