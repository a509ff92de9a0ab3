// Learns per-entity random effects, such as a customer's deviation from the population. A model
// that is validated and target-encoded by entity ignores the entity id. That is correct for new
// entities, but discards information about known ones. Additional trees that split only on the id
// restore that information, and predict approximately 0 for an unknown id.
#pragma once

#include "hornbeam/boosting.hpp"

namespace hornbeam {

/// Returns `params` with `id_column`, if set, added to `categorical_features`. An integer id must
/// be categorical so that unknown ids get no effect. It stays numeric if it has a monotone
/// constraint or if `oblique` is set.
BoostingParams declare_entity_id_categorical(BoostingParams params,
                                             std::optional<std::uint32_t> id_column);

/// Boosts on the residuals of `result.model`, and appends the trees as one more ensemble member.
/// Does nothing if the loss or `user_params` prevent target encoding.
void add_entity_effects(const TrainingData& data, const BoostingParams& user_params,
                        std::uint32_t id_column, BoostingResult& result, Executor& executor);

}  // namespace hornbeam
