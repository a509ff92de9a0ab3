#include "predict/engines/implicit/implicit_engine.hpp"

#include "data/columns/read_column.hpp"
#include "predict/engines/row_prefetcher.hpp"

namespace hornbeam {
namespace {

/// Returns whether any value is missing. A missing value gets key 0, which no number has.
template <class Real>
bool write_keys(const void* row, std::size_t n_features, OrderKey<Real>* __restrict keys) {
  OrderKey<Real> any_missing = 0;
  for (std::size_t i = 0; i < n_features; ++i) {
    const Real value = load_strided<Real>(row, sizeof(Real), i);
    const OrderKey<Real> missing_mask = -OrderKey<Real>{value != value};
    keys[i] = make_order_key(value) & ~missing_mask;
    any_missing |= missing_mask;
  }
  return any_missing;
}

template <class Key>
void copy_with_missing_highest(Key* keys, std::size_t n_features) {
  for (std::size_t i = 0; i < n_features; ++i) keys[n_features + i] = keys[i] | -Key{keys[i] == 0};
}

/// Moves `slot` to its right child if `key` is above `threshold`, and otherwise to its left child.
template <class Key>
void descend_to_child(std::size_t& slot, const Key& threshold, Key key) {
#ifdef __x86_64__
  // Compilers convert the carry flag to an integer first, which is at least 10% slower.
  asm("cmp %2, %1; adc %0, %0" : "+r"(slot) : "m"(threshold), "r"(key) : "cc");
#else
  slot += slot + (threshold < key);
#endif
}

/// Runs kImplicitTraversals concurrent traversals in one group.
template <class Real>
class GroupTraverser {
  using Key = OrderKey<Real>;

 public:
  GroupTraverser(const ImplicitForest<Real>& forest, const ImplicitTreeGroup& group,
                 bool has_missing)
      : thresholds_(&forest.thresholds[group.first_slot]),
        key_indices_(&forest.key_indices[has_missing][group.first_slot]),
        leaf_values_(&forest.leaf_values[group.first_slot]),
        depth_(group.depth) {}

  /// Calls `add_value(i, leaf_value)` for each traversal `i`, in order. If `key_stride` is 0, `i`
  /// is a tree of the group. Otherwise it is a row, and the tree is `first_tree`.
  template <std::size_t key_stride, class AddValue>
  void traverse(std::size_t first_tree, const Key* keys, const AddValue& add_value) const {
    std::size_t slots[kImplicitTraversals];
    const auto descend_level = [&] {
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kImplicitTraversals; ++i)
        descend_to_child(slots[i], thresholds_[slots[i]],
                         (keys + i * key_stride)[key_indices_[slots[i]]]);
    };
    for (std::size_t i = 0; i < kImplicitTraversals; ++i)
      slots[i] = kImplicitTraversals + first_tree + (key_stride == 0 ? i : 0);
    descend_level();  // outside the loop, so that all rows share the loads of the root
    for (std::size_t remaining_levels = depth_; --remaining_levels > 0;) descend_level();
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kImplicitTraversals; ++i)
      add_value(i, leaf_values_[slots[i] - (kImplicitTraversals << depth_)]);
  }

 private:
  const Key* thresholds_;
  const std::uint16_t* key_indices_;
  const double* leaf_values_;
  std::size_t depth_;
};

template <class Real>
void add_single_row_scores(const ImplicitForest<Real>& forest, const OrderKey<Real>* keys,
                           bool has_missing, ScoreMatrix scores) {
  for (const ImplicitTreeGroup& group : forest.groups) {
    double score = scores.at(0, group.output);
    GroupTraverser(forest, group, has_missing)
        .template traverse<0>(0, keys, [&](std::size_t, double value) { score += value; });
    scores.at(0, group.output) = score;
  }
}

template <class Real>
void add_multi_row_scores(const ImplicitForest<Real>& forest, const OrderKey<Real>* keys,
                          bool has_missing, ScoreMatrix scores, RowPrefetcher prefetcher) {
  for (const ImplicitTreeGroup& group : forest.groups) {
    const GroupTraverser traverser(forest, group, has_missing);
    double row_scores[kImplicitTraversals];
    for (std::size_t i = 0; i < kImplicitTraversals; ++i)
      row_scores[i] = scores.at(i, group.output);
    for (std::size_t tree = 0; tree < group.n_trees; ++tree) {
      prefetcher.prefetch_next_lines();
      traverser.template traverse<kKeyStride<Real>>(
          tree, keys, [&](std::size_t i, double value) { row_scores[i] += value; });
    }
    for (std::size_t i = 0; i < kImplicitTraversals; ++i)
      scores.at(i, group.output) = row_scores[i];
  }
}

template <class Real>
HORNBEAM_KERNEL void add_scores(const ImplicitForest<Real>& forest, const TableView& table,
                                OrderKey<Real>* keys, ScoreMatrix scores) {
  const ColumnView first_column = table.column(0);
  const std::size_t n_features = forest.n_features;
  for (std::size_t row = 0, n_rows; row < table.n_rows(); row += n_rows) {
    n_rows = row + kImplicitTraversals <= table.n_rows() ? kImplicitTraversals : 1;
    bool has_missing = false;
    for (std::size_t i = 0; i < n_rows; ++i) {
      has_missing |= write_keys<Real>(offset_column(first_column, row + i).data, n_features,
                                      keys + i * kKeyStride<Real>);
    }
    for (std::size_t i = 0; has_missing && i < n_rows; ++i)
      copy_with_missing_highest(keys + i * kKeyStride<Real>, n_features);
    if (n_rows == 1) {
      add_single_row_scores(forest, keys, has_missing, scores.skip_rows(row));
    } else {
      add_multi_row_scores(forest, keys, has_missing, scores.skip_rows(row),
                           RowPrefetcher(table, {row + n_rows, row + 2 * n_rows}, forest.n_trees));
    }
  }
}

}  // namespace

template <SimdLevel>
ImplicitKernels ImplicitKernels::create() {
  return {{hornbeam::add_scores<float>}, {hornbeam::add_scores<double>}};
}
template ImplicitKernels ImplicitKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
