// Splits rows by time into the training and validation sets of pilot models. Rows with equal times
// stay together, and rows without a time always train. Each batch of validation rows is consecutive
// in time, because the errors of adjacent rows are correlated.
#pragma once

#include "boosting/validation/pilot_model.hpp"

namespace hornbeam {

class TimeSplitter {
 public:
  /// `examples` must have every row of their table, and outlive this object.
  TimeSplitter(const Examples& examples, const ColumnView& time_column);

  /// Each split trains on the rows before a cutoff, and validates on the next ones. The last batch
  /// of the last split has the latest rows.
  std::vector<PilotSplit> make_forward_splits() const;
  /// Each split validates on short blocks between its training rows, so a trend does not bias it.
  std::vector<PilotSplit> make_blocked_splits() const;

 private:
  enum class Role : std::uint8_t { kTraining, kValidation, kUnused };

  /// `get_role` takes the fraction of the rows that are earlier than a row. Adds nothing if either
  /// set would be too small.
  void add_split(const std::function<Role(double)>& get_role,
                 std::vector<PilotSplit>& splits) const;

  const Examples& examples_;
  std::vector<std::uint32_t> order_;  // The rows that have a time, in ascending order of it.
  std::vector<double> fractions_;     // For each of `order_`, the argument of `get_role`.
};

}  // namespace hornbeam
