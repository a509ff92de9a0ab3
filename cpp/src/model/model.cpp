#include "hornbeam/model.hpp"

#include <utility>

namespace hornbeam {

std::size_t Tree::depth() const {
  std::size_t depth = 0;
  for (std::size_t i = 0, level_end = 1, next_child_index = 1; i < nodes.size(); ++i) {
    if (i == level_end) {
      ++depth;
      level_end = next_child_index;
    }
    next_child_index += n_children(nodes[i]);
  }
  return depth;
}

std::size_t count_labels(const ClassLabels& labels) {
  return std::visit([](const auto& list) { return list.size(); }, labels);
}

std::size_t Vocabulary::size() const {
  return std::visit([](const auto& list) { return list.size(); }, values) +
         (unknown_policy == UnknownCategoryPolicy::kRare);
}

bool Vocabulary::operator==(const Vocabulary& other) const {
  return values == other.values && unknown_policy == other.unknown_policy &&
         rounding == other.rounding;
}

std::size_t Schema::n_features() const {
  std::size_t count = n_unencoded_features();
  for (const CategoricalEncoding& encoding : encodings) count += encoding.encoded_features.size();
  return count;
}

DerivedFeatures convert_derived_to_columns(Schema& schema) {
  const std::size_t column_count = schema.n_unencoded_features();
  if (!schema.kinds.empty()) schema.kinds.resize(column_count, ColumnKind::kNumber);
  // The names must be distinct, and no user's name has this prefix of a noncharacter.
  while (!schema.names.empty() && schema.names.size() < column_count)
    schema.names.push_back("\xef\xbf\xbf" + std::to_string(schema.names.size()));
  schema.n_columns = static_cast<std::uint32_t>(column_count);
  return std::exchange(schema.derived, {});
}

std::string Schema::label(std::size_t column) const {
  return names.empty() ? std::to_string(column) : "'" + names[column] + "'";
}

std::vector<std::size_t> Model::class_counts() const {
  std::vector<std::size_t> counts;
  for (const ClassLabels& labels : classes) counts.push_back(count_labels(labels));
  return counts;
}

}  // namespace hornbeam
