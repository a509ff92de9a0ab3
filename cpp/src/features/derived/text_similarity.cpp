#include "features/derived/text_similarity.hpp"

#include <numeric>

#include "util/key_index.hpp"
#include "util/random.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {

std::optional<TextSignature> TextSignature::create(const TokenizedText& text) {
  if (text.n_tokens() < 2) return {};
  TextSignature signature;
  signature.min_hashes_.fill(UINT32_MAX);
  std::uint64_t previous_key = compute_ngram_key(text.get_token(0));
  for (std::size_t i = 1; i < text.n_tokens(); ++i) {
    const std::uint64_t key = compute_ngram_key(text.get_token(i));
    const std::uint64_t bits = RandomKey(std::exchange(previous_key, key) << 32 | key).bits();
    // Two independent hashes generate all the others.
    auto hash = static_cast<std::uint32_t>(bits);
    for (std::uint32_t& min_hash : signature.min_hashes_) {
      hash += static_cast<std::uint32_t>(bits >> 32);
      min_hash = std::min(min_hash, hash * 0x9e3779b9);
    }
  }
  return signature;
}

std::uint64_t TextSignature::compute_band_key(std::size_t band) const {
  RandomKey key(band);
  for (std::size_t i = 0; i < kHashesPerBand; ++i)
    key = key[min_hashes_[band * kHashesPerBand + i]];
  return key.bits();
}

bool TextSignature::is_similar(const TextSignature& other) const {
  const std::size_t equal_count =
      std::inner_product(min_hashes_.begin(), min_hashes_.end(), other.min_hashes_.begin(),
                         std::size_t{0}, std::plus(), std::equal_to());
  return 2 * equal_count >= min_hashes_.size();
}

std::vector<std::pair<std::uint32_t, std::uint32_t>> pair_similar_texts(
    const std::vector<std::string_view>& texts, Executor& executor) {
  std::vector<std::optional<TextSignature>> signatures(texts.size());
  parallel_for_blocks(executor, texts.size(), 1024, [&](Range rows, std::size_t) {
    TokenizedText text;
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      text.tokenize(texts[row]);
      signatures[row] = TextSignature::create(text);
    }
  });
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;
  for (std::size_t band = 0; band < TextSignature::kBandCount; ++band) {
    executor.check_cancelled(0);
    std::vector<std::uint32_t> rows;
    std::vector<std::uint64_t> keys;
    for (std::uint32_t row = 0; row < texts.size(); ++row) {
      if (!signatures[row]) continue;
      rows.push_back(row);
      keys.push_back(signatures[row]->compute_band_key(band));
    }
    std::vector<std::uint32_t> buckets(keys.size());
    KeyIndex<std::uint64_t>().insert(keys.data(), keys.size(), buckets.data());
    // Each text is compared only with the previous one in its bucket.
    std::vector<std::uint32_t> last_rows(keys.size() + 1, UINT32_MAX);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::uint32_t previous = std::exchange(last_rows[buckets[i]], rows[i]);
      if (previous != UINT32_MAX && signatures[previous]->is_similar(*signatures[rows[i]]))
        pairs.emplace_back(previous, rows[i]);
    }
  }
  sort_and_deduplicate(pairs);
  return pairs;
}

}  // namespace hornbeam
