// The standard library implements all other forms of `new` and `delete` with these.
#include "allocation_hooks.hpp"

#include <cstdlib>
#include <new>

void* operator new(std::size_t size) {
  before_allocation();
  return std::malloc(size);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto alignment_bytes = static_cast<std::size_t>(alignment);
  before_allocation();
  return std::aligned_alloc(alignment_bytes, (size / alignment_bytes + 1) * alignment_bytes);
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
