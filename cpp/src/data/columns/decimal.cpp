#include "data/columns/decimal.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace hornbeam {
namespace {

/// The highest power of ten that a double holds exactly.
constexpr int kMaxExactPower = 22;

/// `strtod` rounds correctly, and parses text without a decimal point the same way in every locale.
double convert_via_string(std::uint32_t* words, std::size_t word_count, int scale) {
  constexpr std::uint64_t kBillion = 1'000'000'000;
  constexpr std::size_t kMaxDigits = 81;
  char text[kMaxDigits + 16] = {};
  char* first_digit = text + kMaxDigits;
  *first_digit = 'e';
  std::to_chars(first_digit + 1, std::end(text), -scale);
  for (; word_count > 0; word_count -= words[word_count - 1] == 0) {
    std::uint64_t remainder = 0;
    for (std::size_t i = word_count; i-- > 0; remainder %= kBillion) {
      remainder = remainder << 32 | words[i];
      words[i] = static_cast<std::uint32_t>(remainder / kBillion);
    }
    for (int digit = 0; digit < 9; ++digit, remainder /= 10)
      *--first_digit = static_cast<char>('0' + remainder % 10);
  }
  return std::strtod(first_digit, nullptr);
}

}  // namespace

double convert_decimal_to_double(const void* integer, std::size_t n_bytes, int scale) {
  std::uint32_t words[8] = {};
  std::memcpy(words, integer, n_bytes);
  std::size_t word_count = n_bytes / 4;
  const bool is_negative = words[word_count - 1] >> 31;
  for (std::size_t i = 0, carry = 1; is_negative && i < word_count; carry &= words[i++] == 0)
    words[i] = static_cast<std::uint32_t>(~words[i] + carry);
  while (word_count > 1 && words[word_count - 1] == 0) --word_count;

  const std::uint64_t low_bits = std::uint64_t{words[1]} << 32 | words[0];
  double magnitude;
  if (word_count <= 2 && low_bits >> 53 == 0 && scale >= 0 && scale <= kMaxExactPower) {
    double power = 1;
    for (int i = 0; i < scale; ++i) power *= 10;
    magnitude = static_cast<double>(low_bits) / power;
  } else {
    magnitude = convert_via_string(words, word_count, scale);
  }
  return is_negative ? -magnitude : magnitude;
}

}  // namespace hornbeam
