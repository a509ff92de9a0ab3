// Applies OpenMP's rule for nested parallelism to the thread pool.
#pragma once

namespace hornbeam {

/// Returns false inside an OpenMP parallel region in which a nested region would be serialized.
/// OpenMP cannot enforce that rule for the pool, whose region is opened on a separate thread.
bool is_parallelism_allowed();

}  // namespace hornbeam
