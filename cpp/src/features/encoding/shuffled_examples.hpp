// The training examples in the random order of target encoding, which does not depend on how they
// are distributed. Each worker gets one range of consecutive positions in that order, and receives
// the categories, targets and weights of the rows in its range. On one machine that range is the
// whole table, which is read in place.
#pragma once

#include "data/examples.hpp"
#include "features/encoding/ordered_rows.hpp"
#include "util/random.hpp"

namespace hornbeam {

class ShuffledExamples {
 public:
  /// `categorical_columns` are those of `features` that will be read. The first worker gets at
  /// least `kMaxPairSelectionRows` positions, or all. `examples` and `features` must outlive this.
  ShuffledExamples(const Examples& examples, const FeatureColumns& features,
                   const std::vector<std::uint32_t>& categorical_columns, RandomKey key,
                   double prior_rows);
  ShuffledExamples(const ShuffledExamples&) = delete;

  /// The number of this worker's positions.
  std::size_t size() const { return order_.rows.size(); }
  const OrderedRows& order() const { return order_; }
  /// The table that `order().rows` indexes.
  const FeatureColumns& features() const { return *features_; }
  /// The layout of the positions over the workers.
  const RowDistribution& distribution() const { return distribution_; }

  /// Returns the values of a column of the examples' table, by position.
  std::vector<double> read_by_position(ColumnView column) const;

  /// Calls `fill(values)`, which must set `values[row]` for each row of `order()`, and stores each
  /// value in `output` at the row of its example, on the worker that owns the example.
  void write_by_example(float* output, const std::function<void(float*)>& fill) const;

 private:
  void order_by_group(RandomKey key);
  void plan_exchange(RandomKey key);
  /// Sends `get_value(sample_index)` of each example to the owner of its position.
  template <class GetValue>
  auto send_to_positions(const GetValue& get_value) const;

  const Examples& examples_;
  const FeatureColumns* features_;
  OrderedRows order_;
  RowDistribution distribution_;
  // The remaining fields are empty on one machine.
  std::vector<std::vector<std::uint32_t>> sent_samples_;  // by the rank of the receiver
  std::vector<std::size_t> received_counts_;              // by the rank of the sender
  FeatureColumns received_features_;
};

}  // namespace hornbeam
