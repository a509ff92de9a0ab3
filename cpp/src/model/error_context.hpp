// Adds the location of an error, such as "tree 3, node 7", to the message of an InvalidInput. The
// location is prepended while the exception propagates, so it costs nothing if no error occurs.
#pragma once

#include <cstddef>
#include <string_view>

#include "util/check.hpp"

namespace hornbeam {

/// Rethrows `error` with `name` and `index` before its message.
[[noreturn]] inline void rethrow_with_location(const InvalidInput& error, const char* name,
                                               std::size_t index) {
  const bool has_node_location = std::string_view(error.what()).substr(0, 5) == "node ";
  throw_invalid_input(name, " ", index, has_node_location ? ", " : ": ", error.what());
}

/// Calls `visit(item, index)` for each item, and adds `name` and the index to any error message.
template <class Items, class Visit>
void for_each_with_location(Items& items, const char* name, const Visit& visit) {
  std::size_t index = 0;
  try {
    for (auto& item : items) {
      visit(item, index);
      ++index;
    }
  } catch (const InvalidInput& error) {
    rethrow_with_location(error, name, index);
  }
}

}  // namespace hornbeam
