// Writes and reads the sections that hold the Schema: columns (COLS), encodings (STAT), code
// rounding (CODE) and column moments (scal). docs/reference/model-file-format.md specifies their
// layout.
#pragma once

#include "hornbeam/model.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {

void write_columns(const Model& model, ByteWriter& out);
void read_columns(ByteReader& in, Model& model);
void write_encodings(const Model& model, ByteWriter& out);
void read_encodings(ByteReader& in, Model& model);

bool has_code_rounding(const Model& model);
void write_code_rounding(const Model& model, ByteWriter& out);
void read_code_rounding(ByteReader& in, Model& model);

void write_column_moments(const Model& model, ByteWriter& out);
void read_column_moments(ByteReader& in, Model& model);

}  // namespace hornbeam
