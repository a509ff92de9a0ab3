// Defines an uninitialized, aligned array for large tables and reusable scratch memory.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace hornbeam {

/// A fixed-size array that is aligned to a cache line. Unlike `std::vector`, it does not initialize
/// its elements, so each page is first touched by the thread that fills it.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;

  explicit Buffer(std::size_t size) : size_(size) {
    std::size_t byte_count = size * sizeof(T);
    // Above half a huge page, the fewer TLB misses justify rounding up to a full one.
    if (byte_count > kHugePageSize / 2 && byte_count < kHugePageSize) byte_count = kHugePageSize;
    const std::align_val_t alignment{byte_count >= kHugePageSize ? kHugePageSize : kCacheLineSize};
    data_ = {static_cast<T*>(::operator new(byte_count, alignment)), Deleter{alignment}};
#ifdef __linux__
    // Rows are accessed in random order, so with small pages most accesses would miss the TLB.
    if (byte_count >= kHugePageSize) madvise(data_.get(), byte_count, MADV_HUGEPAGE);
#endif
  }

  std::size_t size() const { return size_; }
  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }

 private:
  static constexpr std::size_t kCacheLineSize = 64;
  static constexpr std::size_t kHugePageSize = std::size_t{2} << 20;

  struct Deleter {
    std::align_val_t alignment;
    void operator()(T* data) const { ::operator delete(data, alignment); }
  };

  std::unique_ptr<T, Deleter> data_{nullptr, Deleter{}};
  std::size_t size_ = 0;
};

/// Returns the data of `buffer`, after reallocating it if it has fewer than `min_size` elements.
/// Reallocation discards the contents.
template <class T>
T* ensure_size(Buffer<T>& buffer, std::size_t min_size) {
  if (buffer.size() < min_size) buffer = Buffer<T>(min_size + min_size / 4);
  return buffer.data();
}

}  // namespace hornbeam
