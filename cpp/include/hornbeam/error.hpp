// Defines the exception that the library throws for invalid input.
#pragma once

#include <stdexcept>

namespace hornbeam {

/// Reports invalid data, an invalid parameter or a corrupt model. The message names the cause.
class InvalidInput : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace hornbeam
