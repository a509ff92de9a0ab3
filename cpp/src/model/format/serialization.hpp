// Serializes a Model to bytes or a file, as specified in docs/reference/model-file-format.md. A
// file consists of a magic number, a version, tagged sections and a checksum.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// The first bytes of every file. The non-ASCII byte and the line endings detect text-mode
/// transfers.
constexpr std::string_view kModelMagic = "\x89HBM\r\n\x1a\n";

/// Returns the CRC-32 of `bytes`, as zlib computes it.
std::uint32_t crc32(std::string_view bytes);

/// Optional sections that are not part of the Model, keyed by tag. A tag has four bytes, of which
/// the first is a lowercase letter.
using Attachments = std::map<std::string, std::string>;

/// Like Model::to_bytes, from_bytes, save and load, but with attachments.
std::string write_model(const Model& model, const Attachments& attachments);
Model read_model(std::string_view bytes, Attachments& attachments);
void save_model(const Model& model, const Attachments& attachments,
                const std::filesystem::path& path);
Model load_model(const std::filesystem::path& path, Attachments& attachments);

}  // namespace hornbeam
