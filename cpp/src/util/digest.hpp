// Computes a 64-bit hash of a sequence of values, for cache keys and consistency checks.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "util/random.hpp"

namespace hornbeam {

/// An incremental, non-cryptographic hash. It detects accidental differences only.
class Digest {
 public:
  std::uint64_t bits() const { return key_.bits(); }

  Digest& add_bytes(const void* data, std::size_t size) {
    key_ = key_[size];
    for (std::size_t offset = 0; offset < size; offset += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + offset,
                  size - offset < 8 ? size - offset : 8);
      key_ = key_[word];
    }
    return *this;
  }

  template <class Number, class = std::enable_if_t<std::is_scalar_v<Number>>>
  Digest& operator<<(Number number) {
    return add_bytes(&number, sizeof number);
  }
  Digest& operator<<(const std::string& text) { return add_bytes(text.data(), text.size()); }

  template <class Item>
  Digest& operator<<(const std::optional<Item>& item) {
    return item ? *this << true << *item : *this << false;
  }

  template <class Item>
  Digest& operator<<(const std::vector<Item>& items) {
    for (const Item& item : items) *this << item;
    return *this << items.size();
  }

 private:
  RandomKey key_;
};

}  // namespace hornbeam
