#include "features/derived/ngram_matrix.hpp"

#include "util/key_index.hpp"
#include "util/portable_math.hpp"
#include "util/random.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {

NgramMatrix::NgramMatrix(const std::vector<std::string_view>& texts, NgramType type,
                         std::size_t max_ngram_count, const CancellationCheck& check_cancelled)
    : rows(texts.size()) {
  // New n-grams are ignored beyond this count, which bounds the memory. The texts are visited in
  // random order, so a frequent n-gram has nearly always occurred by then.
  constexpr std::size_t kMaxCountedNgrams = 1 << 20;
  struct Occurrences {
    std::uint32_t document_count = 0;
    std::uint32_t last_row = UINT32_MAX;
  };
  const std::vector<std::uint32_t> order = make_random_permutation(texts.size(), RandomKey());
  KeyIndex<std::uint64_t> index;
  std::vector<Occurrences> occurrences;  // By id in `index`.
  TokenizedText text;
  std::vector<std::uint64_t> text_keys;
  std::vector<std::uint32_t> ids;
  for (const std::uint32_t row : order) {
    if (row % 256 == 0) check_cancelled();
    text.tokenize(texts[row]);
    text.compute_keys(type, text_keys);
    ids.resize(text_keys.size());
    if (index.keys().size() < kMaxCountedNgrams) {
      index.insert(text_keys.data(), ids.size(), ids.data());
    } else {
      index.find(text_keys.data(), ids.size(), ids.data());
    }
    occurrences.resize(index.keys().size() + 1);
    rows[row].begin = entries.size();
    for (const std::uint32_t id : ids) {
      if (id == 0 || std::exchange(occurrences[id].last_row, row) == row) continue;
      ++occurrences[id].document_count;
      entries.push_back(id);
    }
    rows[row].end = entries.size();
  }

  std::vector<std::uint32_t> kept_ids = make_indices<std::uint32_t>(occurrences.size());
  erase_matching(kept_ids, [&](std::uint32_t id) { return occurrences[id].document_count < 2; });
  std::stable_sort(kept_ids.begin(), kept_ids.end(), [&](std::uint32_t a, std::uint32_t b) {
    return occurrences[a].document_count > occurrences[b].document_count;
  });
  kept_ids.resize(std::min(kept_ids.size(), max_ngram_count));
  constexpr std::uint32_t kDropped = UINT32_MAX;
  std::vector<std::uint32_t> ngram_by_id(occurrences.size(), kDropped);
  for (const std::uint32_t id : kept_ids) {
    ngram_by_id[id] = static_cast<std::uint32_t>(keys.size());
    keys.push_back(static_cast<std::uint32_t>(index.keys()[id - 1]));
    document_counts.push_back(occurrences[id].document_count);
    const double frequency = (document_counts.back() + 1.0) / static_cast<double>(n_rows() + 1);
    idfs.push_back(static_cast<float>(1 - portable_log(frequency)));
  }
  std::size_t entry_count = 0;
  for (const std::uint32_t row : order) {
    const Range old_range = rows[row];
    rows[row].begin = entry_count;
    for (std::size_t i = old_range.begin; i < old_range.end; ++i) {
      entries[entry_count] = ngram_by_id[entries[i]];
      entry_count += entries[entry_count] != kDropped;
    }
    rows[row].end = entry_count;
  }
  entries.resize(entry_count);
}

}  // namespace hornbeam
