// Assigns consecutive integer ids to distinct keys, using an open-addressing hash table with linear
// probing. Keys are processed in batches so that their cache misses overlap, which is several times
// faster than `std::unordered_map`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace keys {

/// Returns the XOR of the high and low halves of the 128-bit product.
inline std::uint64_t multiply_and_fold(std::uint64_t a, std::uint64_t b) {
  const auto product = __uint128_t{a} * b;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

/// The seed is random in each process, to prevent hash flooding. No result depends on it.
inline std::uint64_t get_hash_seed() {
  static const std::uint64_t kSeed = std::random_device()() * 0x9e3779b97f4a7c15 | 1;
  return kSeed;
}

template <class Word>
std::uint64_t load_word(const char* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// A hash table entry. It stores the key inline, so that a comparison needs no second cache miss.
template <class Key>
struct Slot {
  std::uint64_t bits = 0;
  std::uint32_t id = 0;  // 0 marks an empty slot.

  static Slot create(std::uint64_t key, std::uint64_t /*seed*/) { return {key}; }
  static Slot create(double key, std::uint64_t /*seed*/) {
    return {bit_cast<std::uint64_t>(key + 0.0)};  // Adding 0 converts -0 to +0.
  }
  static bool is_missing(Key key) { return key != key; }

  std::uint64_t compute_hash(std::uint64_t seed) const {
    return multiply_and_fold(multiply_and_fold(bits ^ seed, 0xbf58476d1ce4e5b9), seed);
  }
  bool matches(const Slot& other) const { return bits == other.bits; }
  bool has_complete_key() const { return true; }
};

/// Stores a string of up to 16 bytes exactly, and a fingerprint of a longer string.
template <>
struct Slot<std::string_view> {
  std::uint64_t head = 0;
  std::uint64_t tail = 0;
  std::uint32_t size = 0;  // The length plus 1, or 0 for a missing value.
  std::uint32_t id = 0;

  static Slot create(std::string_view text, std::uint64_t seed) {
    const char* bytes = text.data();
    const std::size_t length = text.size();
    Slot slot{0, 0, static_cast<std::uint32_t>(length + (bytes != nullptr))};
    if (length - 4 <= 12) {
      // Four overlapping 32-bit loads cover any length from 4 to 16 without a branch.
      const auto load_pair = [&](std::size_t high_offset, std::size_t low_offset) {
        return load_word<std::uint32_t>(bytes + high_offset) << 32 |
               load_word<std::uint32_t>(bytes + low_offset);
      };
      const std::size_t step = length / 8 * 4;
      slot.head = load_pair(0, step);
      slot.tail = load_pair(length - 4, length - 4 - step);
    } else if (length > 16) {
      for (std::size_t i = 0; i + 8 < length; i += 8)
        slot.head = multiply_and_fold(slot.head ^ load_word<std::uint64_t>(bytes + i) ^ seed, seed);
      slot.tail = load_word<std::uint64_t>(bytes + length - 8);
    } else if (length > 0) {
      const auto load_byte = [&](std::size_t i) { return load_word<std::uint8_t>(bytes + i); };
      slot.head = load_byte(0) << 16 | load_byte(length / 2) << 8 | load_byte(length - 1);
    }
    return slot;
  }
  static bool is_missing(std::string_view text) { return text.data() == nullptr; }

  std::uint64_t compute_hash(std::uint64_t seed) const {
    return multiply_and_fold(
        multiply_and_fold(head ^ seed, tail ^ (seed + size) * 0xbf58476d1ce4e5b9), seed);
  }
  bool matches(const Slot& other) const {
    return ((head ^ other.head) | (tail ^ other.tail) | (size ^ other.size)) == 0;
  }
  bool has_complete_key() const { return size <= 17; }
};

}  // namespace keys

/// Maps keys to ids that start from 1, in order of insertion. A missing or unknown key has id 0.
/// `Key` is `std::uint64_t`, `double` or `std::string_view`. Strings must outlive the index.
template <class Key>
class KeyIndex {
 public:
  /// The key with id `i` is at index `i - 1`.
  const std::vector<Key>& keys() const { return keys_; }

  /// Writes the ids of `key_count` keys to `ids`.
  void find(const Key* keys, std::size_t key_count, std::uint32_t* ids) const {
    for (std::size_t first = 0; first < key_count; first += kBatchSize) {
      probe_batch(keys + first, std::min(kBatchSize, key_count - first),
                  [&](std::size_t i, std::size_t slot_index, const Slot&) {
                    ids[first + i] = slots_[slot_index].id;
                  });
    }
  }

  /// Inserts the keys that are new. Writes the id of every key to `ids`, unless `ids` is null.
  void insert(const Key* keys, std::size_t key_count, std::uint32_t* ids) {
    for (std::size_t first = 0; first < key_count; first += kBatchSize) {
      const std::size_t size = std::min(kBatchSize, key_count - first);
      reserve(keys_.size() + size);
      probe_batch(keys + first, size, [&](std::size_t i, std::size_t slot_index, const Slot& slot) {
        if (slots_[slot_index].id == 0 && !Slot::is_missing(keys[first + i])) {
          keys_.push_back(keys[first + i]);
          slots_[slot_index] = slot;
          slots_[slot_index].id = static_cast<std::uint32_t>(keys_.size());
        }
        if (ids) ids[first + i] = slots_[slot_index].id;
      });
    }
  }

 private:
  using Slot = keys::Slot<Key>;
  static constexpr std::size_t kBatchSize = 32;

  /// Calls `visit(i, slot_index, slot)` for each key. `slot_index` is the entry that contains
  /// `keys[i]`, or the empty entry where it would be inserted. `slot` is the packed key.
  template <class Visitor>
  void probe_batch(const Key* keys, std::size_t key_count, const Visitor& visit) const {
    union UninitializedSlots {
      UninitializedSlots() {}
      Slot slots[kBatchSize];
    } queries;
    std::size_t start_indices[kBatchSize];
    const Slot* slots = slots_.data();
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t i = 0; i < key_count; ++i) {
      queries.slots[i] = Slot::create(keys[i], seed_);
      start_indices[i] = queries.slots[i].compute_hash(seed_) & mask;
      __builtin_prefetch(slots + start_indices[i]);
    }
    for (std::size_t i = 0; i < key_count; ++i) {
      const auto is_empty_or_match = [&](const Slot& slot) {
        return slot.id == 0 || (slot.matches(queries.slots[i]) &&
                                (slot.has_complete_key() || keys_[slot.id - 1] == keys[i]));
      };
      std::size_t slot_index = start_indices[i];
      while (!is_empty_or_match(slots[slot_index])) slot_index = (slot_index + 1) & mask;
      visit(i, slot_index, queries.slots[i]);
    }
  }

  /// The maximum load factor is 1/2. It is 1/8 for a table that fits in the cache, where the main
  /// cost of a lookup is the branch misprediction that a collision causes.
  void reserve(std::size_t key_count) {
    const std::size_t min_slot_count =
        std::max(2 * key_count, std::min<std::size_t>(8 * key_count, 1 << 13));
    if (slots_.size() >= min_slot_count) return;
    std::vector<Slot> new_slots(std::size_t{2} << (63 - __builtin_clzll(min_slot_count)));
    const std::size_t mask = new_slots.size() - 1;
    for (const Slot& slot : slots_) {
      if (slot.id == 0) continue;
      std::size_t slot_index = slot.compute_hash(seed_) & mask;
      while (new_slots[slot_index].id != 0) slot_index = (slot_index + 1) & mask;
      new_slots[slot_index] = slot;
    }
    slots_ = std::move(new_slots);
  }

  std::uint64_t seed_ = keys::get_hash_seed();
  std::vector<Slot> slots_ = std::vector<Slot>(1);
  std::vector<Key> keys_;
};

}  // namespace hornbeam
