// A bounded sample of the training rows, copied to every worker. Derived features are chosen and
// fitted on such samples, so they are the same on one machine and on any number of workers.
#pragma once

#include <deque>

#include "data/examples.hpp"

namespace hornbeam {

class RowSample {
 public:
  /// A collective operation. It copies at most `max_rows` evenly spaced `examples`, and only their
  /// `columns`.
  RowSample(const Examples& examples, const std::vector<std::uint32_t>& columns,
            std::size_t max_rows);
  RowSample(const RowSample&) = delete;

  std::size_t size() const { return sample_indices_.size(); }
  /// The global sample index of each row among the examples.
  const std::vector<std::size_t>& sample_indices() const { return sample_indices_; }
  /// Returns the rows of the sample that belong to `partition` of the examples.
  Range find_positions(const RowDistribution::RowPartitionInfo& partition) const;
  /// A column that was not copied, or that has no value in the sample, has the kind `kEmpty`.
  ColumnView column(std::size_t index) const { return views_[index]; }
  const std::vector<double>& get_numbers(std::uint32_t index) const { return numbers_.at(index); }
  const std::vector<std::string_view>& get_texts(std::uint32_t index) const {
    return texts_.at(index);
  }
  /// The rows with their targets, weights, offsets and groups.
  const LabelledTable& table() const { return table_; }

 private:
  void read_message(std::string_view message, const std::vector<std::uint32_t>& columns);
  /// Copies the sampled rows of `table`, which has a row for each local row of the training table.
  TableView gather_numbers(const Examples& examples, const TableView& table);

  std::vector<std::size_t> sample_indices_;
  std::deque<std::string> messages_;  // They own the characters of `texts_`.
  std::map<std::uint32_t, std::vector<double>> numbers_;
  std::map<std::uint32_t, std::vector<std::string_view>> texts_;
  std::vector<ColumnView> views_;
  std::deque<std::vector<double>> matrices_;
  LabelledTable table_;
};

}  // namespace hornbeam
