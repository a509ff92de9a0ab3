// Schema inference: finds the kind of each column and the vocabulary of each categorical column
// from the partitions of a table. The result does not depend on the partitions or the workers, and
// a table on one machine is a single partition.
#pragma once

#include <unordered_map>

#include "data/feature_columns.hpp"
#include "features/schema/category_ranges.hpp"

namespace hornbeam {

class SchemaBuilder {
 public:
  /// `schema` must have the column count and names, and `build_schema` completes it. All arguments
  /// must outlive the builder.
  SchemaBuilder(const Examples& examples, const ConditionParams& conditions, Schema& schema);

  /// Must be called once for each local partition, in any order. If `key_indices` is not null, it
  /// gets an array of the key index of each row for each categorical column. On one machine the
  /// text of `table` is not copied and must stay valid.
  void add_partition(const TableView& table, RowList rows, FeatureColumns* key_indices,
                     Executor& executor);

  /// A collective operation that returns the result of `build_vocabularies`. It reads the examples
  /// again through `for_each_batch` if a column may hold ids. Call it only once.
  std::vector<std::vector<std::uint32_t>> build_schema(const ForEachBatch& for_each_batch,
                                                       Executor& executor);

 private:
  struct ColumnType {
    ColumnKind kind = ColumnKind::kEmpty;
    bool is_categorical = false;
  };
  struct CategoricalColumn {
    CategoryCounts categories;
    /// For distributed rows, the counts so far. The key of a number is its bytes.
    std::unordered_map<std::string, std::uint32_t> totals;
  };

  void merge_type(std::size_t column, ColumnType type);
  /// Merges the types and totals of all workers, and fills each column's `categories` from them.
  void merge_workers();

  const Examples& examples_;
  const ConditionParams& conditions_;
  Schema& schema_;
  std::vector<bool> is_declared_;  // by column: whether it is in `categorical_features`
  std::vector<ColumnType> types_;
  std::map<std::uint32_t, CategoricalColumn> categorical_columns_;
};

/// Completes `schema` from `examples`, which must be on one machine. Returns their features with
/// the categorical columns as category indices, and points `examples.table.features` to those.
FeatureColumns infer_schema(Examples& examples, const ConditionParams& conditions, Schema& schema,
                            Executor& executor);

}  // namespace hornbeam
