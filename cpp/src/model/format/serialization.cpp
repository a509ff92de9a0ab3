#include "model/format/serialization.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "hornbeam/model.hpp"
#include "model/format/clip_section.hpp"
#include "model/format/derived_sections.hpp"
#include "model/format/interval_section.hpp"
#include "model/format/schema_sections.hpp"
#include "model/format/tree_section.hpp"

namespace hornbeam {

// Uses the slicing-by-16 algorithm, since the file of a forest can have hundreds of megabytes.
std::uint32_t crc32(std::string_view bytes) {
  static constexpr auto kTables = [] {
    std::array<std::array<std::uint32_t, 256>, 16> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
        table[byte] = crc;
      }
    }
    return tables;
  }();
  std::uint32_t crc = ~0u;
  for (; bytes.size() >= 16; bytes.remove_prefix(16)) {
    std::uint64_t words[2];
    std::memcpy(words, bytes.data(), sizeof words);
    words[0] ^= std::exchange(crc, 0);
    // The first bytes are processed last, since only they depend on the previous iteration.
    for (std::size_t i = 16; i-- > 0;) crc ^= kTables[15 - i][words[i / 8] >> i % 8 * 8 & 0xff];
  }
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kTables[0][(crc ^ static_cast<std::uint8_t>(byte)) & 0xff];
  }
  return ~crc;
}

namespace {

constexpr std::uint32_t kVersion = 1;

void write_task(const Model& model, ByteWriter& out) {
  out.write_fields(model.aggregation, model.link, model.base_scores);
  out.write_count(model.classes.size());
  for (const ClassLabels& labels : model.classes) {
    out.write(static_cast<std::uint8_t>(labels.index()));
    std::visit([&](const auto& list) { out.write(list); }, labels);
  }
}

void read_task(ByteReader& in, Model& model) {
  model.aggregation = in.read<Aggregation>();
  model.link = in.read<Link>();
  model.base_scores = in.read_list<double>();
  model.classes.resize(in.read_count(5));
  for (ClassLabels& labels : model.classes) {
    switch (const int type = in.read<std::uint8_t>()) {
      case 0: labels = in.read_list<bool>(); break;
      case 1: labels = in.read_list<std::int64_t>(); break;
      case 2: labels = in.read_list<double>(); break;
      case 3: labels = in.read_list<std::string>(); break;
      default: throw_invalid_input("the class label type must be at most 3; got ", type);
    }
  }
}

void write_evaluations(const Model& model, ByteWriter& out) {
  out.write_count(model.evaluations.size());
  for (const Evaluation& evaluation : model.evaluations)
    out.write_fields(evaluation.dataset_name, evaluation.metric, evaluation.value);
}

void read_evaluations(ByteReader& in, Model& model) {
  model.evaluations.resize(in.read_count(16));
  for (Evaluation& evaluation : model.evaluations)
    evaluation = {in.read<std::string>(), in.read<std::string>(), in.read<double>()};
}

struct Section {
  std::string_view tag;
  void (*write)(const Model&, ByteWriter&);
  void (*read)(ByteReader&, Model&);
  bool (*is_needed)(const Model&) = nullptr;  ///< Null for a required section.
};

/// Returns the `flag` member of a const or mutable Model, or of its Schema.
template <auto flag, class ModelType>
auto& get_flag(ModelType& model) {
  if constexpr (std::is_same_v<decltype(flag), bool Schema::*>) {
    return model.schema.*flag;
  } else {
    return model.*flag;
  }
}

/// Returns an empty section that is present if `flag` is true.
template <auto flag>
constexpr Section make_flag_section(std::string_view tag) {
  return {tag, [](const Model&, ByteWriter&) {},
          [](ByteReader&, Model& model) { get_flag<flag>(model) = true; },
          [](const Model& model) { return get_flag<flag>(model); }};
}

constexpr Section kSections[] = {
    {"COLS", write_columns, read_columns},
    {"STAT", write_encodings, read_encodings},
    {"TASK", write_task, read_task},
    {"TREE", write_trees, read_trees},
    {"CLIP", write_clip_bounds, read_clip_bounds, has_clip_bounds},
    {"TIME", write_calendar_features, read_calendar_features,
     [](const Model& model) { return !model.schema.derived.calendar.empty(); }},
    {"TEXT", write_text_encodings, read_text_encodings,
     [](const Model& model) { return !model.schema.derived.texts.empty(); }},
    make_flag_section<&Model::requires_offsets>("OFFS"),
    make_flag_section<&Schema::absent_is_missing>("GAPS"),
    {"CODE", write_code_rounding, read_code_rounding, has_code_rounding},
    make_flag_section<&Schema::spaces_as_underscores>("spac"),
    make_flag_section<&Schema::matches_by_position>("posn"),
    {"goal", [](const Model& model, ByteWriter& out) { out.write(model.prediction_type); },
     [](ByteReader& in, Model& model) { model.prediction_type = in.read<PredictionType>(); },
     [](const Model& model) { return model.prediction_type != PredictionType::kTargets; }},
    {"scal", write_column_moments, read_column_moments,
     [](const Model& model) { return !model.schema.column_moments.empty(); }},
    {"intv", write_intervals, read_intervals, has_intervals},
    {"eval", write_evaluations, read_evaluations,
     [](const Model& model) { return !model.evaluations.empty(); }}};

/// Replaces the bytes of `tag` that are not printable ASCII, since messages must be valid UTF-8.
std::string format_tag(std::string_view tag) {
  std::string text(tag);
  std::replace_if(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

Model read_sections(ByteReader in, Attachments& attachments) {
  std::map<std::string_view, std::string_view> bodies;
  while (!in.at_end()) {
    const std::string_view tag = in.read_bytes(4);
    if (!bodies.emplace(tag, in.read_bytes(in.read<std::uint64_t>())).second)
      throw_invalid_input("section ", format_tag(tag), " occurs twice");
  }
  Model model;
  for (const Section& section : kSections) {
    const auto entry = bodies.extract(section.tag);
    if (entry.empty() && section.is_needed) continue;
    require(!entry.empty(), "the required section ", section.tag, " is missing");
    ByteReader body(entry.mapped());
    try {
      section.read(body, model);
      require(body.at_end(), "unexpected bytes follow the section's contents");
    } catch (const InvalidInput& error) {
      throw_invalid_input("section ", section.tag, ": ", error.what());
    }
  }
  for (const auto& [tag, body] : bodies) {
    const bool is_optional = tag[0] >= 'a' && tag[0] <= 'z';
    if (!is_optional)
      throw_invalid_input("unknown section ", format_tag(tag), "; load it with a newer Hornbeam");
    attachments.emplace(tag, body);
  }
  model.validate();
  return model;
}

}  // namespace

std::string write_model(const Model& model, const Attachments& attachments) {
  model.validate();
  ByteWriter file;
  file.append(kModelMagic);
  file.write(kVersion);
  const auto write_section = [&](std::string_view tag, const auto& write_body) {
    file.append(tag);
    file.write(std::uint64_t{0});
    const std::size_t start = file.bytes().size();
    write_body();
    file.overwrite(start - sizeof(std::uint64_t), file.bytes().size() - start);
  };
  for (const Section& section : kSections) {
    if (!section.is_needed || section.is_needed(model))
      write_section(section.tag, [&] { section.write(model, file); });
  }
  for (const auto& attachment : attachments)
    write_section(attachment.first, [&] { file.append(attachment.second); });
  file.write(crc32(file.bytes()));
  return std::move(file).finish();
}

Model read_model(std::string_view bytes, Attachments& attachments) {
  require(bytes.substr(0, kModelMagic.size()) == kModelMagic,
          "not a Hornbeam model: the magic number does not match");
  const std::size_t header_size = kModelMagic.size() + sizeof kVersion;
  require(bytes.size() >= header_size + sizeof(std::uint32_t),
          "the model is truncated: it has only ", bytes.size(), " bytes");
  const auto version = ByteReader(bytes.substr(kModelMagic.size())).read<std::uint32_t>();
  require(version <= kVersion, "the model has format version ", version,
          ", but the maximum supported version is ", kVersion, "; load it with a newer Hornbeam");
  const std::string_view payload = bytes.substr(0, bytes.size() - sizeof(std::uint32_t));
  require(crc32(payload) == ByteReader(bytes.substr(payload.size())).read<std::uint32_t>(),
          "the model is corrupt or truncated: its checksum does not match");
  try {
    require(version > 0, "the format version must be at least 1; got 0");
    return read_sections(ByteReader(payload.substr(header_size)), attachments);
  } catch (const InvalidInput& error) {
    throw_invalid_input("the model is invalid: ", error.what());
  }
}

std::string Model::to_bytes() const { return write_model(*this, {}); }

Model Model::from_bytes(std::string_view bytes) {
  Attachments ignored;
  return read_model(bytes, ignored);
}

}  // namespace hornbeam
