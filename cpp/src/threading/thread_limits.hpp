// Probes the system limits that can prevent threads from starting.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Starts up to `max_count` concurrent threads, joins them, and returns how many started.
std::size_t count_startable_threads(std::size_t max_count) noexcept;

/// Returns whether `RLIMIT_AS` or `RLIMIT_DATA` is set. Thread stacks count toward both limits.
bool is_address_space_limited();

}  // namespace hornbeam
