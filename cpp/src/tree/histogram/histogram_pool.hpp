// A pool of histogram buffers, which avoids an allocation for every node. The pool is not
// thread-safe, and it must outlive the buffers that were acquired from it.
#pragma once

#include <memory>
#include <vector>

#include "tree/histogram/histogram.hpp"

namespace hornbeam {

class HistogramPool {
  struct ReturnToPool {
    std::vector<std::byte*>* free_list;
    void operator()(std::byte* data) const { free_list->push_back(data); }
  };

 public:
  /// Returns its memory to the pool when it is destroyed.
  class PooledBuffer {
   public:
    explicit operator bool() const { return data_ != nullptr; }
    BinFormat format() const { return format_; }

    /// Returns a histogram of the same feature blocks as `layout`, stored in this buffer from the
    /// feature group `first_group` (see histogram.hpp).
    Histogram make_view(Histogram layout, std::size_t first_group = 0) const {
      return {layout.block, data_.get() + first_group * get_group_bytes(format_), format_,
              layout.remainder};
    }

   private:
    friend HistogramPool;
    std::unique_ptr<std::byte, ReturnToPool> data_{nullptr, ReturnToPool{}};
    BinFormat format_ = BinFormat::kPacked64;
  };

  explicit HistogramPool(std::size_t groups_per_buffer) : groups_per_buffer_(groups_per_buffer) {}

  /// The contents of the buffer are uninitialized.
  PooledBuffer acquire(BinFormat format) {
    std::vector<std::byte*>& free_list = free_lists_[static_cast<std::size_t>(format)];
    if (free_list.empty()) {
      allocations_.emplace_back(groups_per_buffer_ * get_group_bytes(format));
      free_list.reserve(allocations_.capacity());  // Ensures that ReturnToPool cannot throw.
      free_list.push_back(allocations_.back().data());
    }
    PooledBuffer buffer;
    buffer.data_ = {free_list.back(), ReturnToPool{&free_list}};
    buffer.format_ = format;
    free_list.pop_back();
    return buffer;
  }

 private:
  std::size_t groups_per_buffer_;
  std::vector<Buffer<std::byte>> allocations_;
  std::vector<std::byte*> free_lists_[3];  // Indexed by BinFormat.
};

}  // namespace hornbeam
