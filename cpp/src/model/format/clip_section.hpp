// Writes and reads the CLIP section, which holds the clip bounds of projection terms. Terms are
// indexed in file order. A record is stored only where the bounds of a term differ from those of
// the previous term with the same feature.
#pragma once

#include "hornbeam/model.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {

bool has_clip_bounds(const Model& model);
void write_clip_bounds(const Model& model, ByteWriter& out);
/// `model.trees` must already be loaded.
void read_clip_bounds(ByteReader& in, Model& model);

}  // namespace hornbeam
