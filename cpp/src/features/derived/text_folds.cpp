#include "features/derived/text_folds.hpp"

#include "features/derived/ngram_ridge.hpp"
#include "features/derived/text_similarity.hpp"
#include "util/random.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// A larger set of similar texts is a template, which new rows will follow too.
constexpr std::size_t kMaxSimilarTextCount = 32;

std::uint64_t hash_whole_text(const TokenizedText& text) {
  return compute_ngram_key(text.characters());
}

/// Returns the key of the whole text, and then those of its bands.
std::vector<std::uint64_t> list_lookup_keys(const TokenizedText& text) {
  std::vector<std::uint64_t> keys{hash_whole_text(text)};
  const std::optional<TextSignature> signature = TextSignature::create(text);
  for (std::size_t band = 0; signature && band < TextSignature::kBandCount; ++band)
    keys.push_back(signature->compute_band_key(band));
  return keys;
}

/// Numbers the distinct normalized texts.
std::vector<std::uint32_t> number_equal_texts(const std::vector<std::string_view>& texts) {
  std::vector<std::uint64_t> keys;
  TokenizedText text;
  for (const std::string_view value : texts) {
    text.tokenize(value);
    keys.push_back(hash_whole_text(text));
  }
  std::vector<std::uint32_t> ids(keys.size());
  KeyIndex<std::uint64_t>().insert(keys.data(), keys.size(), ids.data());
  return ids;
}

/// Returns the fold of each unit, which is a set of rows that must share one. `units` has the unit
/// of each of `texts`.
std::vector<std::uint8_t> assign_unit_folds(const std::vector<std::string_view>& texts,
                                            const std::vector<std::uint32_t>& units,
                                            std::vector<std::size_t> unit_sizes,
                                            Executor& executor) {
  // This is a union-find structure, whose paths are short because its sets are small.
  std::vector<std::uint32_t> parents = make_indices<std::uint32_t>(unit_sizes.size());
  const auto find_root = [&](std::uint32_t unit) {
    while (parents[unit] != unit) unit = parents[unit];
    return unit;
  };
  for (const auto& [first_row, second_row] : pair_similar_texts(texts, executor)) {
    const std::uint32_t first = find_root(units[first_row]), second = find_root(units[second_row]);
    if (first == second || unit_sizes[first] + unit_sizes[second] > kMaxSimilarTextCount) continue;
    parents[second] = first;
    unit_sizes[first] += unit_sizes[second];
  }
  std::vector<std::uint8_t> folds(parents.size());
  std::size_t root_count = 0;
  for (const std::uint32_t unit : make_random_permutation(parents.size(), RandomKey())) {
    if (parents[unit] == unit) folds[unit] = root_count++ % kTextFoldCount;
  }
  for (std::uint32_t unit = 0; unit < folds.size(); ++unit) folds[unit] = folds[find_root(unit)];
  return folds;
}

}  // namespace

TextFolds::TextFolds(const Examples& examples, const RowSample& sample,
                     const std::vector<std::string_view>& texts, Executor& executor)
    : row_folds_(examples.table.features.n_rows(), kUnassigned) {
  const std::vector<std::size_t>& sample_indices = sample.sample_indices();
  const bool has_groups = !examples.groups.empty();
  std::vector<std::uint32_t> units;
  std::vector<std::size_t> unit_sizes(examples.n_groups);
  if (has_groups) {
    for (const std::size_t index : sample_indices) units.push_back(examples.groups[index]);
    for (const std::uint32_t group : examples.groups) ++unit_sizes[group];
  } else {
    units = number_equal_texts(texts);
    unit_sizes.assign(*std::max_element(units.begin(), units.end()) + 1, 1);
  }
  const std::vector<std::uint8_t> unit_folds =
      assign_unit_folds(texts, units, unit_sizes, executor);
  for (const std::uint32_t unit : units) sample_folds_.push_back(unit_folds[unit]);

  if (has_groups) {
    for (std::size_t i = 0; i < examples.size(); ++i)
      row_folds_[examples.rows[i]] = unit_folds[examples.groups[i]];
    return;
  }
  for (const auto& partition : examples.distribution.get_local_partitions(examples.size())) {
    const Range positions = sample.find_positions(partition);
    for (std::size_t i = positions.begin; i < positions.end; ++i)
      row_folds_[examples.rows[sample_indices[i] - partition.global_offset]] = sample_folds_[i];
  }
  if (sample.size() < examples.global_size()) index_texts(texts);
}

void TextFolds::index_texts(const std::vector<std::string_view>& texts) {
  TokenizedText text;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    text.tokenize(texts[i]);
    const std::vector<std::uint64_t> keys = list_lookup_keys(text);
    key_index_.insert(keys.data(), keys.size(), nullptr);
    key_folds_.resize(key_index_.keys().size(), sample_folds_[i]);
  }
}

std::uint8_t TextFolds::find_fold(std::size_t row, const TokenizedText& text) const {
  if (row_folds_[row] != kUnassigned) return row_folds_[row];
  const std::vector<std::uint64_t> keys = list_lookup_keys(text);
  for (const std::uint64_t key : keys) {
    std::uint32_t id = 0;
    key_index_.find(&key, 1, &id);
    if (id != 0) return key_folds_[id - 1];
  }
  return keys[0] % kTextFoldCount;
}

}  // namespace hornbeam
