// Summarizes the values of a column that a sample of its rows can miss, but that bins must
// separate: rare values of a discrete column, and the extremes of a continuous one.
#pragma once

#include <cstddef>
#include <vector>

#include "data/columns/read_column.hpp"

namespace hornbeam {

/// Holds every distinct value of a column, if byte-sized bins can separate them all. Otherwise it
/// is truncated to the lowest and highest few. The result does not depend on the order of the rows.
class ValueSummary {
 public:
  void add_rows(ColumnView column, RowList rows);

  /// The values, followed by NaN if the summary is truncated.
  std::vector<double> serialize() const;
  /// Adds any concatenation of results of `serialize`.
  void merge(const std::vector<double>& serialized);

  /// Ascending, without NaN.
  const std::vector<double>& get_values() const { return values_; }
  bool is_truncated() const { return is_truncated_; }

 private:
  void add_values(const double* values, std::size_t count);
  void insert_value(double value);
  void truncate();

  std::vector<double> values_;
  std::vector<double> recent_values_;  // a direct-mapped cache, which avoids most searches
  bool is_truncated_ = false;
  // Values strictly between these bounds cannot enter a truncated summary.
  double lower_bound_ = 0;
  double upper_bound_ = 0;
};

/// Returns a summary of `rows` for each of `columns`.
std::vector<ValueSummary> summarize_values(const std::vector<ColumnView>& columns, RowList rows,
                                           Executor& executor);

}  // namespace hornbeam
