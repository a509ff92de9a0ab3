// Writes and reads the TREE section, whose layout is specified in
// docs/reference/model-file-format.md. Doubles are packed: a small integer is stored as a varint,
// and a repeated value, such as a common threshold, as an index into a cache that the writer and
// the reader update identically.
#pragma once

#include "hornbeam/model.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {

void write_trees(const Model& model, ByteWriter& out);
void read_trees(ByteReader& in, Model& model);

}  // namespace hornbeam
