// Writes and reads little-endian numbers, varints, and strings and lists prefixed with a 32-bit
// length. Model files, checkpoints and collective messages use this encoding.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "util/check.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied in native byte order");

namespace hornbeam {

class ByteWriter {
 public:
  template <class Number>
  void write(Number number) {
    static_assert(std::is_arithmetic_v<Number> || std::is_enum_v<Number>);
    append({reinterpret_cast<const char*>(&number), sizeof number});
  }

  /// Writes seven bits per byte, lowest first. The high bit is set in every byte but the last.
  void write_varint(std::uint64_t number) {
    char* out = ensure_capacity(10);
    for (; number >= 0x80; number >>= 7) *out++ = static_cast<char>(number | 0x80);
    *out++ = static_cast<char>(number);
    size_ = static_cast<std::size_t>(out - buffer_.data());
  }

  void write(const std::string& text) {
    write_count(text.size());
    append(text);
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    write_count(items.size());
    for (const Item& item : items) write(item);
  }

  /// Writes each field in order.
  template <class... Fields>
  void write_fields(const Fields&... fields) {
    (write(fields), ...);
  }

  /// Writes the length of a list whose items the caller writes next.
  void write_count(std::size_t count) { write(static_cast<std::uint32_t>(count)); }

  void append(std::string_view bytes) {
    size_ += bytes.copy(ensure_capacity(bytes.size()), bytes.size());
  }

  void reserve(std::size_t byte_count) { buffer_.reserve(size_ + byte_count); }

  void overwrite(std::size_t offset, std::uint64_t number) {
    std::memcpy(&buffer_[offset], &number, sizeof number);
  }

  std::string_view bytes() const { return {buffer_.data(), size_}; }
  std::string finish() && {
    buffer_.resize(size_);
    return std::move(buffer_);
  }

 private:
  char* ensure_capacity(std::size_t byte_count) {
    constexpr std::size_t kGrowthBytes = 1024;
    if (size_ + byte_count > buffer_.size()) buffer_.resize(size_ + byte_count + kGrowthBytes);
    return &buffer_[size_];
  }

  /// Longer than `size_`, because `std::string::append` would cost a function call per number.
  std::string buffer_;
  std::size_t size_ = 0;
};

/// Safe for untrusted input: it throws InvalidInput instead of reading past the end, and rejects a
/// list length that the remaining bytes could not hold before it allocates the list.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : remaining_(bytes) {}

  bool at_end() const { return remaining_.empty(); }

  std::string_view read_bytes(std::uint64_t size) {
    if (size > remaining_.size()) throw_truncated(size, 1, remaining_.size());
    const std::string_view bytes = remaining_.substr(0, size);
    remaining_.remove_prefix(size);
    return bytes;
  }

  template <class Item>
  Item read() {
    if constexpr (std::is_same_v<Item, std::string>) {
      return std::string(read_bytes(read<std::uint32_t>()));
    } else if constexpr (std::is_same_v<Item, bool>) {
      const auto byte = read<std::uint8_t>();
      require(byte <= 1, "a boolean must be 0 or 1; got ", int{byte});
      return byte == 1;
    } else {
      Item number;
      std::memcpy(&number, read_bytes(sizeof number).data(), sizeof number);
      return number;
    }
  }

  std::uint64_t read_varint() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 49; shift += 7) {
      const auto byte = read<std::uint8_t>();
      number |= std::uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return number;
    }
    throw_invalid_input("a varint exceeds the maximum length of 7 bytes");
  }

  /// Reads the length of a list whose items occupy at least `min_item_bytes` each.
  std::size_t read_count(std::size_t min_item_bytes) {
    return check_count(read<std::uint32_t>(), min_item_bytes);
  }
  std::size_t read_varint_count(std::size_t min_item_bytes) {
    return check_count(read_varint(), min_item_bytes);
  }

  template <class Item>
  std::vector<Item> read_list() {
    std::vector<Item> items(read_count(std::is_scalar_v<Item> ? sizeof(Item) : 4));
    for (auto&& item : items) item = read<Item>();
    return items;
  }

 private:
  /// A separate function with value parameters keeps the callers small enough to inline.
  [[noreturn, gnu::noinline]] static void throw_truncated(std::uint64_t count,
                                                          std::size_t item_bytes,
                                                          std::size_t remaining_bytes) {
    throw_invalid_input("unexpected end of data: expected at least ", count * item_bytes,
                        " more bytes; got ", remaining_bytes);
  }

  std::size_t check_count(std::uint64_t count, std::size_t min_item_bytes) const {
    if (count > remaining_.size() / min_item_bytes)
      throw_truncated(count, min_item_bytes, remaining_.size());
    return count;
  }

  std::string_view remaining_;
};

}  // namespace hornbeam
