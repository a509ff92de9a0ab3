// Rejects the forest settings that distributed training does not support.
#include "ensemble/training_setup.hpp"
#include "hornbeam/cluster.hpp"
#include "hornbeam/forest.hpp"

namespace hornbeam {

void check_distributable(const ForestParams& params) {
  require(!params.oblique,
          "oblique=True cannot be distributed: it needs raw feature values; "
          "change it, or train on one machine");
  require(!(params.max_bins > kMaxByteBins), "max_bins above ", kMaxByteBins,
          " cannot be distributed: workers store each value in one byte; change it, or train on "
          "one machine");
}

}  // namespace hornbeam
