#include "model/text/tokenizer.hpp"

#include <algorithm>
#include <array>

#include "util/utf8.hpp"

namespace hornbeam {
namespace {

enum class CharacterType : std::uint8_t {
  kLetter,
  kSpace,
  kSymbol,
  kUnspaced,  ///< A letter of a script that is written without spaces.
  kMark,      ///< Belongs to the preceding token.
  kIgnored,
};

struct CharacterRange {
  char32_t first, last;
  CharacterType type;
};

/// The non-ASCII characters that are not letters, in ascending order.
constexpr CharacterRange kCharacterRanges[] = {
    {0x80, 0xa0, CharacterType::kSpace},
    {0xa1, 0xac, CharacterType::kSymbol},
    {0xad, 0xad, CharacterType::kIgnored},  // Soft hyphen.
    {0xae, 0xbf, CharacterType::kSymbol},
    {0xd7, 0xd7, CharacterType::kSymbol},
    {0xf7, 0xf7, CharacterType::kSymbol},
    {0x300, 0x36f, CharacterType::kMark},
    {0x60c, 0x60c, CharacterType::kSymbol},  // Arabic punctuation.
    {0x61b, 0x61f, CharacterType::kSymbol},
    {0x6d4, 0x6d4, CharacterType::kSymbol},
    {0x964, 0x965, CharacterType::kSymbol},      // Indic punctuation.
    {0xe00, 0x109f, CharacterType::kUnspaced},   // Thai, Lao, Tibetan and Myanmar.
    {0x1361, 0x1368, CharacterType::kSymbol},    // Ethiopic punctuation.
    {0x1780, 0x17ff, CharacterType::kUnspaced},  // Khmer.
    {0x2000, 0x200b, CharacterType::kSpace},
    {0x200c, 0x200f, CharacterType::kIgnored},  // Joiners and direction marks.
    {0x2010, 0x2027, CharacterType::kSymbol},
    {0x2028, 0x202f, CharacterType::kSpace},
    {0x2030, 0x2bff, CharacterType::kSymbol},
    {0x3000, 0x3000, CharacterType::kSpace},
    {0x3001, 0x303f, CharacterType::kSymbol},
    {0x3040, 0x3098, CharacterType::kUnspaced},  // Kana and Han, with the voicing marks between.
    {0x3099, 0x309a, CharacterType::kMark},
    {0x309b, 0x9fff, CharacterType::kUnspaced},
    {0xf900, 0xfaff, CharacterType::kUnspaced},
    {0xfe00, 0xfe0f, CharacterType::kIgnored},  // Variation selectors.
    {0xfeff, 0xfeff, CharacterType::kIgnored},  // Byte order mark.
    {0xff5f, 0xffef, CharacterType::kUnspaced},
    {0x1f000, 0x1faff, CharacterType::kSymbol},  // Emoji.
    {0x20000, 0x3ffff, CharacterType::kUnspaced}};

constexpr auto kAsciiTypes = [] {
  std::array<CharacterType, 0x80> types{};
  for (std::size_t c = 0; c < types.size(); ++c) {
    const bool is_letter = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    types[c] = is_letter               ? CharacterType::kLetter
               : c <= ' ' || c == 0x7f ? CharacterType::kSpace
                                       : CharacterType::kSymbol;
  }
  types['\''] = CharacterType::kMark;
  return types;
}();

CharacterType get_character_type(char32_t character) {
  if (character < kAsciiTypes.size()) return kAsciiTypes[character];
  const auto* range =
      std::partition_point(std::begin(kCharacterRanges), std::end(kCharacterRanges),
                           [&](const CharacterRange& other) { return other.last < character; });
  const bool is_listed = range != std::end(kCharacterRanges) && range->first <= character;
  return is_listed ? range->type : CharacterType::kLetter;
}

/// Each entry is a code point, then its case-folded canonical decomposition, and then a space.
constexpr std::u32string_view kCaseFoldings =
#include "model/text/case_folding.inc"
    ;

/// Returns an empty string if `code_point` is already folded.
std::u32string_view find_case_folding(char32_t code_point) {
  // By code point: the offset of its replacement in `kCaseFoldings`, or 0.
  static const std::vector<std::uint16_t> kOffsets = [] {
    std::vector<std::uint16_t> offsets;
    for (std::size_t i = 0; i < kCaseFoldings.size(); i = kCaseFoldings.find(U' ', i) + 1) {
      offsets.resize(kCaseFoldings[i] + 1);
      offsets.back() = static_cast<std::uint16_t>(i + 1);
    }
    return offsets;
  }();
  const std::size_t offset = code_point < kOffsets.size() ? kOffsets[code_point] : 0;
  return offset ? kCaseFoldings.substr(offset, kCaseFoldings.find(U' ', offset) - offset) : U"";
}

constexpr std::uint64_t kHashMultiplier = 0x9e3779b97f4a7c15;

std::uint64_t extend_hash(std::uint64_t hash, std::u32string_view characters) {
  for (const char32_t character : characters) hash = (hash + character) * kHashMultiplier;
  return hash;
}

}  // namespace

void TokenizedText::append_character(char32_t character) {
  const CharacterType type = get_character_type(character);
  if (type == CharacterType::kIgnored) return;
  const bool follows_space = characters_.back() == U' ';
  if (type == CharacterType::kSpace) {
    if (!follows_space) characters_.push_back(U' ');
    is_in_word_ = false;
    return;
  }
  const bool continues_token =
      type == CharacterType::kMark ? !follows_space : type == CharacterType::kLetter && is_in_word_;
  if (!continues_token) {
    tokens_.push_back({characters_.size(), 0});
    is_in_word_ = type == CharacterType::kLetter;
  }
  characters_.push_back(character);
  tokens_.back().end = characters_.size();
}

void TokenizedText::append_folded(char32_t code_point) {
  constexpr char32_t kFullwidthOffset = 0xfee0, kFirstHangul = 0xac00, kLastHangul = 0xd7a3;
  if (code_point >= 0xff01 && code_point <= 0xff5e) code_point -= kFullwidthOffset;
  if (code_point == 0x2019) code_point = U'\'';
  if (code_point < 0x80)
    return append_character(code_point >= U'A' && code_point <= U'Z' ? code_point | 0x20
                                                                     : code_point);
  if (code_point >= kFirstHangul && code_point <= kLastHangul) {
    // A syllable decomposes into one of 19 consonants, 21 vowels and 27 optional consonants.
    const char32_t index = code_point - kFirstHangul;
    append_character(0x1100 + index / (21 * 28));
    append_character(0x1161 + index / 28 % 21);
    if (index % 28 != 0) append_character(0x11a7 + index % 28);
    return;
  }
  const std::u32string_view folding = find_case_folding(code_point);
  if (folding.empty()) append_character(code_point);
  for (const char32_t character : folding) append_character(character);
}

void TokenizedText::tokenize(std::string_view text) {
  characters_.assign(1, U' ');
  tokens_.clear();
  is_in_word_ = false;
  text = text.substr(0, kMaxBytes);
  while (!text.empty()) append_folded(consume_code_point(text).value_or(U' '));
  append_character(U' ');
}

void TokenizedText::compute_keys(NgramType type, std::vector<std::uint64_t>& keys) const {
  keys.clear();
  if (type == NgramType::kCharacters) {
    const char32_t* text = characters_.data();
    for (std::size_t end = 3; end <= characters_.size(); ++end) {
      keys.push_back(compute_ngram_key({text + end - 3, 3}));
      if (end >= 5) keys.push_back(compute_ngram_key({text + end - 5, 5}));
    }
    return;
  }
  std::uint64_t previous_hash = 0;
  for (std::size_t i = 0; i < tokens_.size(); ++i) {
    const std::uint64_t hash = extend_hash(0, get_token(i));
    keys.push_back(hash >> 32);
    if (i > 0) keys.push_back(extend_hash(extend_hash(previous_hash, U" "), get_token(i)) >> 32);
    previous_hash = hash;
  }
}

std::uint32_t compute_ngram_key(std::u32string_view ngram) {
  return static_cast<std::uint32_t>(extend_hash(0, ngram) >> 32);
}

bool is_word_character(char32_t character) {
  return get_character_type(character) == CharacterType::kLetter ||
         is_unspaced_character(character);
}

bool is_unspaced_character(char32_t character) {
  return get_character_type(character) == CharacterType::kUnspaced;
}

}  // namespace hornbeam
