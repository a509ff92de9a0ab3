// The binned form of training columns that are nearly all 0. A column stores one *entry* for each
// row that is not 0, sorted by value. Bins follow that order, and zero has its own bin.
#pragma once

#include "data/sparse/nonzeros.hpp"

namespace hornbeam {

class SparseColumns {
 public:
  /// The range of one column's entries: first the missing values, then the negative and the
  /// positive.
  struct ColumnExtent {
    std::uint32_t column;
    std::uint32_t begin;
    std::uint32_t first_negative;
    std::uint32_t first_positive;
    std::uint32_t end;
    std::uint32_t zero_bin;
  };

  SparseColumns() = default;
  SparseColumns(NonzeroFinder& finder, std::vector<std::uint32_t> columns, std::size_t max_bins,
                Executor& executor);

  std::size_t size() const { return extents_.size(); }
  std::size_t n_entries() const { return entries_.size(); }
  const ColumnExtent& operator[](std::size_t sparse_index) const { return extents_[sparse_index]; }
  std::uint32_t sample_index(std::size_t entry) const { return entries_[entry].sample_index; }
  std::uint32_t bin(std::size_t entry) const { return entries_[entry].payload; }

 private:
  std::vector<ColumnExtent> extents_;
  Buffer<Nonzeros::Entry> entries_;
};

/// A list of items for each row, in CSR layout.
template <class Item>
class RowIndexedItems {
 public:
  RowIndexedItems() = default;

  /// `for_each_item(visit)` must call `visit(sample_index, item)` for each item. It is called
  /// twice.
  template <class ForEachItem>
  RowIndexedItems(std::size_t row_count, const ForEachItem& for_each_item)
      : offsets_(row_count + 2) {
    for_each_item([&](std::uint32_t sample_index, Item) { ++offsets_[sample_index + 2]; });
    for (std::size_t i = 1; i < offsets_.size(); ++i) offsets_[i] += offsets_[i - 1];
    items_ = Buffer<Item>(offsets_.back());
    for_each_item([&](std::uint32_t sample_index, Item item) {
      items_[offsets_[sample_index + 1]++] = item;
    });
  }

  std::size_t size() const { return items_.size(); }
  std::size_t count_items(std::size_t sample_index) const {
    return offsets_[sample_index + 1] - offsets_[sample_index];
  }
  const Item* get_items(std::size_t sample_index) const {
    return items_.data() + offsets_[sample_index];
  }

 private:
  std::vector<std::size_t> offsets_;
  Buffer<Item> items_;
};

}  // namespace hornbeam
