// The elementary checks of Model::validate. Each throws InvalidInput with a message about `field`.
#pragma once

#include <algorithm>
#include <vector>

#include "hornbeam/model.hpp"
#include "util/check.hpp"
#include "util/utf8.hpp"

namespace hornbeam {

template <class Enum>
void validate_enum(Enum value, Enum max_value, const char* field) {
  require(value <= max_value, field, " must be at most ", static_cast<int>(max_value), "; got ",
          static_cast<int>(value));
}

inline void validate_size(std::size_t size, std::size_t expected_size, const char* field) {
  require(size == expected_size, field, " has ", size, " elements; expected ", expected_size);
}

inline void validate_index(std::size_t index, std::size_t count, const char* name) {
  require(index < count, name, " index ", index, " is out of range; expected an index below ",
          count);
}

/// Requires `items` to be strictly ascending, and valid UTF-8 if they are strings.
template <class Item>
void validate_sorted_list(const std::vector<Item>& items, const char* field) {
  const auto is_out_of_order = [](const Item& a, const Item& b) { return !(a < b); };
  const auto violation = std::adjacent_find(items.begin(), items.end(), is_out_of_order);
  require(violation == items.end(), field, " must be distinct and ascending, but element ",
          violation - items.begin(), " is not less than the next");
  if constexpr (std::is_same_v<Item, std::string>) {
    for (std::size_t i = 0; i < items.size(); ++i)
      require(is_utf8(items[i]), field, " must be valid UTF-8, but element ", i, " is not");
  }
}

void validate_time_zone(const TimeZone& zone);
/// `schema.kinds` must have been validated.
void validate_derived_features(const Schema& schema);

}  // namespace hornbeam
