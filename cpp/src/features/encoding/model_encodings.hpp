// Operations on the encoded features of a trained model, which warm starts and model averaging
// need. Encoded features are numbered consecutively after the columns.
#pragma once

#include "hornbeam/model.hpp"

namespace hornbeam {

/// Appends to `schema` the encoded features of `other` that it lacks. Both must have the same
/// vocabularies. Returns the index in `schema` of each feature of `other`.
std::vector<std::uint32_t> merge_encodings(Schema& schema, const Schema& other);

/// Replaces each feature index in `tree` by its entry in `new_indices`.
void renumber_features(Tree& tree, const std::vector<std::uint32_t>& new_indices);

/// Removes the encoded features that no tree reads, and renumbers the others.
void drop_unused_encoded_features(Model& model);

}  // namespace hornbeam
