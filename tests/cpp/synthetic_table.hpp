// Synthetic training tables for the C++ tests. They are generated with keyed random numbers and
// portable arithmetic, so they have the same bits on every platform.
#pragma once

#include <string>
#include <vector>

#include "hornbeam/training.hpp"
#include "util/random.hpp"

namespace hornbeam {

enum class TableType {
  kFloats,      ///< Row-major float32 with missing values, and more than one feature block.
  kMixed,       ///< Doubles with NaN and infinities, integers, category codes and strings.
  kSparse,      ///< A CSR matrix.
  kDiscrete,    ///< Numeric columns with 2 to 9 distinct values.
  kDuplicates,  ///< Every row occurs three times.
  kEntities,    ///< Groups of 12 rows share three feature values and a random effect.
  kReviews,     ///< A number, two times and a sentence.
  kTimeSeries,  ///< The first column is a timestamp, and the target has a level for each period.
};

enum class TargetType {
  kReal,
  kPositive,
  kFraction,
  kMultiOutput,
  kBinary,
  kMulticlass,
  kRightCensored,
  kIntervalCensored,
  kRelevance,
};

class SyntheticTable {
 public:
  SyntheticTable(TableType type, std::size_t n_rows);
  SyntheticTable(const SyntheticTable&) = delete;

  std::size_t n_rows() const { return signal_.size(); }
  bool is_sparse() const { return type_ == TableType::kSparse; }
  bool has_categories() const { return type_ == TableType::kMixed; }
  /// The result is valid until the next call with the same `views`.
  TableView get_rows(std::size_t first_row, std::size_t row_count,
                     std::vector<ColumnView>& views) const;
  /// The result is valid until the next call.
  TrainingData make_training_data(TargetType target_type, bool is_weighted);

 private:
  // Each appends the features of one row, and returns their contribution to the target.
  double append_float_row(RandomKey row_key);
  double append_mixed_row(RandomKey row_key, std::size_t row);
  double append_sparse_row(RandomKey row_key);
  double append_discrete_row(RandomKey row_key);
  double append_review_row(RandomKey row_key);

  TableType type_;
  std::vector<double> signal_, weights_, targets_, doubles_;
  std::vector<float> floats_;
  std::vector<std::int8_t> small_integers_;
  std::vector<std::int32_t> codes_, query_ids_, row_offsets_, column_indices_;
  std::vector<std::string> vocabulary_, sentences_;
  std::vector<std::string_view> colors_, cities_, shops_, reviews_;
  std::vector<SparseRows> sparse_views_;  ///< Element i views the matrix from row i.
  std::vector<ColumnView> training_views_;
};

}  // namespace hornbeam
