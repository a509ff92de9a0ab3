#include "boosting/derived/time_splits.hpp"

#include "util/vector_algorithms.hpp"

namespace hornbeam {

TimeSplitter::TimeSplitter(const Examples& examples, const ColumnView& time_column)
    : examples_(examples), order_(make_indices<std::uint32_t>(examples.size())) {
  const std::vector<double> times = copy_numbers({time_column, examples.size(), {}});
  erase_matching(order_, [&](std::uint32_t row) { return std::isnan(times[row]); });
  std::stable_sort(order_.begin(), order_.end(),
                   [&](auto a, auto b) { return times[a] < times[b]; });
  for (std::size_t i = 0, earlier_count = 0; i < order_.size(); ++i) {
    if (times[order_[i]] != times[order_[earlier_count]]) earlier_count = i;
    fractions_.push_back(static_cast<double>(earlier_count) / static_cast<double>(order_.size()));
  }
}

void TimeSplitter::add_split(const std::function<Role(double)>& get_role,
                             std::vector<PilotSplit>& splits) const {
  const std::size_t row_count = examples_.size();
  PilotSplit split{{}, std::vector<double>(row_count), std::vector<std::uint8_t>(row_count)};
  for (std::size_t row = 0; row < row_count; ++row)
    split.training_weights.push_back(examples_.weight(row));
  std::vector<std::uint32_t> validation_rows;
  std::size_t training_count = row_count;
  for (std::size_t i = 0; i < order_.size(); ++i) {
    const Role role = get_role(fractions_[i]);
    if (role == Role::kTraining) continue;
    split.training_weights[order_[i]] = 0;
    --training_count;
    if (role == Role::kValidation) validation_rows.push_back(order_[i]);
  }
  if (std::min(training_count, validation_rows.size()) < kPilotBatchCount) return;
  for (std::size_t i = 0; i < validation_rows.size(); ++i) {
    const std::uint32_t row = validation_rows[i];
    split.validation_weights[row] = examples_.weight(row);
    split.batches[row] = static_cast<std::uint8_t>(i * kPilotBatchCount / validation_rows.size());
  }
  splits.push_back(std::move(split));
}

std::vector<PilotSplit> TimeSplitter::make_forward_splits() const {
  constexpr double kHorizon = 0.25;
  std::vector<PilotSplit> splits;
  for (const double cutoff : {0.45, 0.6, 1 - kHorizon}) {
    const auto get_role = [&](double fraction) {
      if (fraction < cutoff) return Role::kTraining;
      return fraction < cutoff + kHorizon ? Role::kValidation : Role::kUnused;
    };
    add_split(get_role, splits);
  }
  return splits;
}

std::vector<PilotSplit> TimeSplitter::make_blocked_splits() const {
  constexpr std::size_t kSplitBlockCount = 30, kSplitCount = 3;
  std::vector<PilotSplit> splits;
  for (std::size_t index = 0; index < kSplitCount; ++index) {
    const auto get_role = [&](double fraction) {
      const auto block = static_cast<std::size_t>(fraction * kSplitBlockCount);
      return block % kSplitCount == index ? Role::kValidation : Role::kTraining;
    };
    add_split(get_role, splits);
  }
  return splits;
}

}  // namespace hornbeam
