#include "boosting/validation/dependence/time_blocks.hpp"

#include <algorithm>
#include <cmath>

#include "boosting/validation/pilot_model.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMinBlockCount = 10;
constexpr std::size_t kMaxBlockCount = 100;

/// The examples in time order, and the block of each.
struct Timeline {
  std::vector<std::uint32_t> order;
  std::vector<std::uint32_t> blocks;
  /// For each example, the first example with the same time, or itself if `includes_ties` is true.
  std::vector<std::uint32_t> tie_representatives;
  std::size_t block_count = 0;
};

/// Rows with equal times are in the same block. Rows with a missing time are omitted from `order`
/// and assigned to random blocks. The timeline is empty if most times are missing.
Timeline build_timeline(const Examples& examples, TimeOrder time_order) {
  auto times = make_indices<double>(examples.size());
  if (time_order.column)
    times = read_comparable_values(examples.table.features.column(*time_order.column),
                                   examples.rows.as_row_list());
  Timeline timeline;
  std::vector<std::uint32_t>& order = timeline.order;
  for (std::uint32_t i = 0; i < times.size(); ++i) {
    if (!std::isnan(times[i])) order.push_back(i);
  }
  if (2 * order.size() < times.size()) return {};
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return times[a] < times[b]; });
  timeline.blocks.resize(times.size());
  std::vector<std::uint32_t>& ties = timeline.tie_representatives;
  ties = make_indices<std::uint32_t>(times.size());
  for (std::size_t i = 0, block_end = 0; i < order.size(); ++i) {
    const bool is_tie = i > 0 && times[order[i]] == times[order[i - 1]];
    if (is_tie && !time_order.includes_ties) ties[order[i]] = ties[order[i - 1]];
    if (i >= block_end && !is_tie) {
      ++timeline.block_count;
      block_end = i + ceil_divide(order.size(), kMaxBlockCount);
    }
    timeline.blocks[order[i]] = static_cast<std::uint32_t>(timeline.block_count - 1);
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (std::isnan(times[i]))
      timeline.blocks[i] =
          static_cast<std::uint32_t>(RandomKey(i).draw_below(timeline.block_count));
  }
  return timeline;
}

/// Trains two pilot models on equally many rows and validates both on the same rows: a random half
/// of four out of ten time intervals. Only the interleaved model is trained on the other half.
/// Returns its relative decrease in loss, if that is large and significant.
std::optional<double> measure_leakage(const TrainingData& data, const Examples& examples,
                                      const BoostingParams& user_params, const Timeline& timeline,
                                      const std::vector<std::uint32_t>& groups,
                                      Executor& executor) {
  constexpr std::size_t kMinPilotRows = 6000, kMaxPilotRows = 40'000, kIntervalCount = 10;
  constexpr bool kIsValidationInterval[kIntervalCount] = {0, 1, 0, 1, 0, 0, 1, 0, 1, 0};
  const std::size_t table_row_count = data.training.features.n_rows();
  // Row weights select the validation set and the training set of each model.
  std::vector<double> validation_weights(table_row_count);
  std::vector<double> blocked_weights(table_row_count);
  std::vector<double> interleaved_weights(table_row_count);
  std::vector<std::uint32_t> sample_indices;
  for (const std::uint32_t position : sample_contiguous_runs(
           timeline.order.size(), std::clamp(examples.size() / 4, kMinPilotRows, kMaxPilotRows)))
    sample_indices.push_back(timeline.order[position]);
  const auto is_in_validation_interval = [&](std::uint32_t index) {
    return kIsValidationInterval[timeline.blocks[groups[index]] * kIntervalCount /
                                 timeline.block_count];
  };
  const auto get_class = [&](std::uint32_t index) {
    return data.classes.size() == 1 ? static_cast<std::size_t>(examples.target(index)) : 0;
  };
  // A class that occurs only in the validation intervals is not held out.
  std::vector<bool> can_hold_out(data.classes.size() == 1 ? count_labels(data.classes[0]) : 1);
  std::vector<bool> has_training_row = can_hold_out;
  for (const std::uint32_t index : sample_indices) {
    if (!is_in_validation_interval(index)) can_hold_out[get_class(index)] = true;
  }
  for (const std::uint32_t index : sample_indices) {
    const std::uint32_t row = examples.rows[index];
    const double weight = examples.weight(index);
    const double draw = RandomKey()[timeline.tie_representatives[groups[index]]].draw_uniform();
    if (!is_in_validation_interval(index) || !can_hold_out[get_class(index)]) {
      blocked_weights[row] = weight;
      if (draw < 2.0 / 3 || !has_training_row[get_class(index)]) interleaved_weights[row] = weight;
      has_training_row[get_class(index)] = true;
    } else if (draw < 0.5) {
      interleaved_weights[row] = weight;
    } else {
      validation_weights[row] = weight;
    }
  }
  const BoostingParams params = make_pilot_params(data, user_params);
  try {
    constexpr double kMinLeakage = 0.02, kMinTStatistic = 3;
    const auto compute_losses = [&](const std::vector<double>& training_weights) {
      const PilotSplit split{training_weights, validation_weights};
      return PilotModel(data, params, split, executor).compute_batch_losses(executor);
    };
    const LossDecrease leakage(compute_losses(blocked_weights),
                               compute_losses(interleaved_weights));
    if (!leakage.is_significant(kMinTStatistic) || leakage.fraction <= kMinLeakage) return {};
    return leakage.fraction;
  } catch (const InvalidInput&) {
    // Either the subsets are too small for the loss, or the fit itself will report the error.
    return {};
  }
}

}  // namespace

std::optional<TimeBlocks> find_time_blocks(const TrainingData& data, const Examples& examples,
                                           const BoostingParams& params, TimeOrder order,
                                           const std::vector<std::uint32_t>& groups,
                                           Executor& executor) {
  const Timeline timeline = build_timeline(examples, order);
  if (timeline.block_count < kMinBlockCount) return {};
  const std::optional<double> leakage =
      measure_leakage(data, examples, params, timeline, groups, executor);
  if (!leakage) return {};
  TimeBlocks result{{}, *leakage};
  for (const std::uint32_t representative : groups)
    result.blocks.push_back(timeline.blocks[representative]);
  return result;
}

}  // namespace hornbeam
