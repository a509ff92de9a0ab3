// Throws `InvalidInput` with a message that is concatenated from streamable values.
#pragma once

#include <locale>
#include <sstream>

#include "hornbeam/error.hpp"

namespace hornbeam {

template <class... Parts>
[[noreturn]] void throw_invalid_input(const Parts&... message_parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << message_parts);
  throw InvalidInput(message.str());
}

/// Throws unless `condition` holds. The arguments are evaluated in either case, so if one of them
/// is expensive, test the condition and call `throw_invalid_input` instead.
template <class... Parts>
void require(bool condition, const Parts&... message_parts) {
  if (!condition) throw_invalid_input(message_parts...);
}

}  // namespace hornbeam
