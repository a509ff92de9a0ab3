// Finds near-duplicate texts, such as copies of a message with different ticket numbers, by MinHash
// (Broder, 1997) on their word pairs. Such copies would leak their labels to one another.
#pragma once

#include <array>
#include <optional>

#include "hornbeam/executor.hpp"
#include "model/text/tokenizer.hpp"

namespace hornbeam {

class TextSignature {
 public:
  static constexpr std::size_t kBandCount = 8;

  /// Returns nothing for a text of fewer than two tokens.
  static std::optional<TextSignature> create(const TokenizedText& text);

  /// Similar texts are likely to have the same key in at least one band.
  std::uint64_t compute_band_key(std::size_t band) const;
  /// Whether the texts share about half of their word pairs or more.
  bool is_similar(const TextSignature& other) const;

 private:
  static constexpr std::size_t kHashesPerBand = 3;

  std::array<std::uint32_t, kBandCount * kHashesPerBand> min_hashes_;
};

/// Returns pairs of indices of similar `texts`. They connect most near duplicates, in linear time.
std::vector<std::pair<std::uint32_t, std::uint32_t>> pair_similar_texts(
    const std::vector<std::string_view>& texts, Executor& executor);

}  // namespace hornbeam
