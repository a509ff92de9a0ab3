// The Cox proportional hazards loss: the negative log partial likelihood, with Breslow's method for
// ties, divided by the weight of the events. The score is a log hazard ratio. A row is an event if
// its lower and upper bounds are equal, and is otherwise right-censored.
#include <memory>

#include "objective/loss_table.hpp"
#include "util/buffer.hpp"
#include "util/portable_math.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kRowsPerTask = 8192;

/// Inclusive prefix sums. They are computed in fixed blocks, so the thread count does not affect
/// them.
template <class Value>
class PrefixSums {
 public:
  template <class GetValue>
  void compute(std::size_t n_values, Executor& executor, const GetValue& get_value) {
    Value* sums = ensure_size(sums_within_block_, n_values);
    parallel_for_blocks(executor, n_values, kRowsPerTask, [&](Range block, std::size_t) {
      Value sum{};
      for (std::size_t i = block.begin; i < block.end; ++i) sums[i] = sum += get_value(i);
    });
    block_offsets_.assign(1, Value{});
    for (std::size_t end = kRowsPerTask; end < n_values; end += kRowsPerTask)
      block_offsets_.push_back(block_offsets_.back() + sums[end - 1]);
  }

  Value operator[](std::size_t i) const {
    return block_offsets_[i / kRowsPerTask] + sums_within_block_[i];
  }

 private:
  Buffer<Value> sums_within_block_;
  std::vector<Value> block_offsets_;
};

/// There is one risk set for each distinct event time, in ascending order, after a set 0 that has
/// no events. A row belongs to every risk set up to its own time.
class RiskSets {
 public:
  explicit RiskSets(const Examples& examples)
      : examples_(examples),
        last_set_(examples.size()),
        is_event_(examples.size()),
        hazards_(examples.size()),
        descending_time_order_(examples.size()) {
    const std::size_t n_rows = examples.size();
    std::vector<std::pair<std::uint64_t, std::uint32_t>> items(2 * n_rows);
    for (std::uint32_t i = 0; i < n_rows; ++i) {
      is_event_[i] = examples.target(i) == examples.target(i, examples.n_targets() - 1);
      items[i] = {to_sort_key(examples.target(i) + 0.0), i};  // Adding 0.0 normalizes -0.0.
    }
    const auto* sorted =
        radix_sort(&items[0], &items[n_rows], n_rows, [](auto item) { return item.first; });
    for (std::size_t i = 0; i < n_rows; ++i)
      descending_time_order_[i] = sorted[n_rows - 1 - i].second;
    event_weights_.push_back(0);
    set_sizes_.push_back(n_rows);
    for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
      double event_weight = 0;
      for (; end < n_rows && sorted[end].first == sorted[begin].first; ++end)
        event_weight += is_event_[sorted[end].second] * examples.weight(sorted[end].second);
      if (event_weight > 0) {
        event_weights_.push_back(event_weight);
        set_sizes_.push_back(n_rows - begin);
      }
      for (std::size_t i = begin; i < end; ++i)
        last_set_[sorted[i].second] = static_cast<std::uint32_t>(event_weights_.size() - 1);
    }
  }

  void compute_derivatives(const double* scores, float* gradients, float* hessians,
                           Executor& executor) {
    accumulate_hazards(scores, executor);
    baseline_sums_.compute(event_weights_.size(), executor, [&](std::size_t set) {
      const double inverse_total = 1 / get_total_hazard(set);
      const double baseline_hazard = event_weights_[set] * inverse_total;
      return BaselineTerms{baseline_hazard, baseline_hazard * inverse_total};
    });
    parallel_for_blocks(executor, examples_.size(), kRowsPerTask, [&](Range samples, std::size_t) {
      for (std::size_t i = samples.begin; i < samples.end; ++i) {
        const BaselineTerms baseline = baseline_sums_[last_set_[i]];
        const double hazard = hazards_[i];
        const double expected_events = hazard * baseline[0];
        gradients[i] = static_cast<float>(expected_events - is_event_[i]);
        hessians[i] = static_cast<float>(
            std::max(expected_events - examples_.weight(i) * hazard * hazard * baseline[1], 0.0));
      }
    });
  }

  double compute_loss(const double* scores, Executor& executor) {
    const double reference_score = accumulate_hazards(scores, executor);
    const auto compute_block_mean = [&](Range samples) {
      WeightedMean mean;
      for (std::size_t i = samples.begin; i < samples.end; ++i) {
        mean.add(portable_log(get_total_hazard(last_set_[i])) - (scores[i] - reference_score),
                 is_event_[i] * examples_.weight(i));
      }
      return mean;
    };
    return compute_blockwise_mean(executor, examples_.size(), kRowsPerTask, compute_block_mean)
        .value();
  }

 private:
  /// The event weight of a risk set, divided by its total hazard and by the square of that total.
  using BaselineTerms = double __attribute__((vector_size(16)));

  double get_total_hazard(std::size_t set) const { return hazard_sums_[set_sizes_[set] - 1]; }

  /// Computes `hazards_` and `hazard_sums_`, and returns the score whose hazard is 1.
  double accumulate_hazards(const double* scores, Executor& executor) {
    // This limit keeps the square of a hazard finite.
    constexpr double kMaxLogHazard = 200;
    const double reference_score = scores[0];
    parallel_for_blocks(executor, examples_.size(), kRowsPerTask, [&](Range samples, std::size_t) {
      double* __restrict hazards = hazards_.data();
      for (std::size_t i = samples.begin; i < samples.end; ++i)
        hazards[i] =
            unchecked_exp(std::clamp(scores[i] - reference_score, -kMaxLogHazard, kMaxLogHazard));
    });
    hazard_sums_.compute(examples_.size(), executor, [&](std::size_t position) {
      const std::uint32_t sample_index = descending_time_order_[position];
      return examples_.weight(sample_index) * hazards_[sample_index];
    });
    return reference_score;
  }

  const Examples& examples_;
  std::vector<double> event_weights_;    // By risk set.
  std::vector<std::size_t> set_sizes_;   // By risk set.
  std::vector<std::uint32_t> last_set_;  // By sample.
  std::vector<std::uint8_t> is_event_;   // By sample.
  Buffer<double> hazards_;               // By sample.
  std::vector<std::uint32_t> descending_time_order_;
  PrefixSums<double> hazard_sums_;           // Over `descending_time_order_`.
  PrefixSums<BaselineTerms> baseline_sums_;  // Over the risk sets.
};

GradientFunction make_cox_gradient_function(const Examples& examples, const LossParams&) {
  return [sets = std::make_shared<RiskSets>(examples)](auto&&... arguments) {
    sets->compute_derivatives(arguments...);
  };
}

MetricFunction make_cox_loss_function(const Examples& examples, const LossParams&) {
  return [sets = std::make_shared<RiskSets>(examples)](const double* scores, Executor& executor) {
    return sets->compute_loss(scores, executor);
  };
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kCox>() {
  LossDescriptor loss("cox", LossTask::kSurvival);
  loss.link = Link::kExp;
  loss.prediction_type = PredictionType::kHazard;
  loss.max_step = kMaxLogMeanStep;
  loss.base_score_method = BaseScoreMethod::kZero;
  loss.not_distributable_reason = "it sorts all rows by time";
  loss.make_gradient_function = make_cox_gradient_function;
  loss.make_loss_function = make_cox_loss_function;
  return loss;
}

}  // namespace hornbeam
