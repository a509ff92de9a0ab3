// Converts between the plain data of a BoostingConfiguration and the configurations that training
// uses, and validates a configuration that a user may have edited.
#pragma once

#include "boosting/auto_config/search_plan.hpp"
#include "boosting/validation/validation_setup.hpp"

namespace hornbeam {

/// Describes a member with the settings of `config`, in a fit with `user_params`. It has no
/// calibration schedule yet.
MemberConfiguration describe_member(const CandidateConfig& config,
                                    const BoostingParams& user_params, double weight);

/// Describes a fit that trained one model for `round_count` rounds, without a search.
BoostingConfiguration describe_single_model(std::size_t round_count);

/// Returns the settings with which `member` of `configuration` trains on all rows.
CandidateConfig make_member_config(const ValidationSetup& setup, const BoostingParams& user_params,
                                   const BoostingConfiguration& configuration,
                                   const MemberConfiguration& member);

/// Returns the settings with which `member` trains while the rows of fold `fold_index` are held
/// out.
CandidateConfig make_calibration_config(const ValidationSetup& setup,
                                        const BoostingParams& user_params,
                                        const BoostingConfiguration& configuration,
                                        const MemberConfiguration& member, std::size_t fold_index);

/// Throws InvalidInput unless `configuration` can be trained with `user_params` on the setup's
/// data.
void check_configuration(const ValidationSetup& setup, const BoostingParams& user_params,
                         const BoostingConfiguration& configuration);

}  // namespace hornbeam
