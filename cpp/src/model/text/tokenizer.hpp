// Converts free text to the keys of its n-grams. Saved models depend on every rule here, which
// docs/reference/model-file-format.md specifies. A *token* is a word, or a single character that is
// a symbol or belongs to a script without spaces. A *key* is the 32-bit hash of an n-gram.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "util/parallel.hpp"

namespace hornbeam {

enum class NgramType : std::uint8_t {
  kWords,       ///< Each token, and each pair of adjacent tokens.
  kCharacters,  ///< Each sequence of three or five characters.
};

/// The tokens of one text. Its buffers are reused by the next text.
class TokenizedText {
 public:
  /// Only this many bytes at the start of a text are read, which bounds the time and memory per
  /// row.
  static constexpr std::size_t kMaxBytes = 1 << 16;

  /// `text` is UTF-8. Invalid bytes are read as spaces.
  void tokenize(std::string_view text);

  /// The case-folded and decomposed text, with one space in place of each run of whitespace and at
  /// each end.
  std::u32string_view characters() const { return characters_; }
  /// The length of `characters` without the spaces at its ends.
  std::size_t n_characters() const { return tokens_.empty() ? 0 : characters_.size() - 2; }
  std::size_t n_tokens() const { return tokens_.size(); }
  std::u32string_view get_token(std::size_t index) const {
    return characters().substr(tokens_[index].begin, tokens_[index].size());
  }

  /// Replaces `keys` by those of the n-grams, in order of their end and then of their length. They
  /// are stored in 64 bits for KeyIndex.
  void compute_keys(NgramType type, std::vector<std::uint64_t>& keys) const;

 private:
  void append_character(char32_t character);
  void append_folded(char32_t code_point);

  std::u32string characters_;
  std::vector<Range> tokens_;  // Ranges of `characters_`.
  bool is_in_word_ = false;
};

std::uint32_t compute_ngram_key(std::u32string_view ngram);

/// Whether `character` is neither a space nor a symbol.
bool is_word_character(char32_t character);
/// Whether `character` belongs to a script that is written without spaces.
bool is_unspaced_character(char32_t character);

}  // namespace hornbeam
