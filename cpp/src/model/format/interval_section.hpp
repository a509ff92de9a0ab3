// Writes and reads the `intv` section, which holds the IntervalModel. Its layout is specified in
// docs/reference/model-file-format.md.
#pragma once

#include <memory>

#include "model/format/schema_sections.hpp"
#include "model/format/tree_section.hpp"
#include "model/interval_model.hpp"

namespace hornbeam {

inline bool has_intervals(const Model& model) { return model.intervals != nullptr; }

inline void write_intervals(const Model& model, ByteWriter& out) {
  out.write(model.intervals->features);
  out.write_count(model.intervals->targets.size());
  for (const TargetIntervals& target : model.intervals->targets) {
    out.write_fields(target.bounds.lower, target.bounds.upper, target.center, target.scores,
                     target.scale_model.base_scores[0]);
    write_columns(target.scale_model, out);
    write_trees(target.scale_model, out);
  }
}

inline void read_intervals(ByteReader& in, Model& model) {
  constexpr std::size_t kMinTargetBytes = 60;
  const auto intervals = std::make_shared<IntervalModel>();
  intervals->features = in.read_list<std::uint32_t>();
  intervals->targets.resize(in.read_count(kMinTargetBytes));
  for (TargetIntervals& target : intervals->targets) {
    target.bounds = {in.read<double>(), in.read<double>()};
    target.center = in.read<double>();
    target.scores = in.read_list<double>();
    target.scale_model.link = Link::kExp;
    target.scale_model.base_scores = {in.read<double>()};
    read_columns(in, target.scale_model);
    read_trees(in, target.scale_model);
  }
  model.intervals = intervals;
}

}  // namespace hornbeam
