// The choice between training on distributed rows (cluster.hpp) and gathering them in one process.
#pragma once

#include <cstddef>
#include <filesystem>

namespace hornbeam {

struct BoostingParams;

/// Whether a distributed fit would send too many bytes for the size of its table. `output_count`
/// is the number of raw scores of a row. The result does not depend on the workers or partitions,
/// so the model does not depend on them either.
bool should_gather_rows(const BoostingParams& params, std::size_t row_count,
                        std::size_t output_count);

/// An estimate of the bytes that boosting in one process needs besides the table itself.
double estimate_boosting_memory(const BoostingParams& params, std::size_t row_count,
                                std::size_t column_count, std::size_t output_count);

/// Whether a fit on distributed rows wrote the checkpoint at `path`. Only such a fit can resume it.
bool is_distributed_checkpoint(const std::filesystem::path& path);

}  // namespace hornbeam
