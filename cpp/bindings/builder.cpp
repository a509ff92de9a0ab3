// Binds ModelBuilder. Its arguments are the named tuples of python/hornbeam/_importers/builder.py.
#include <pybind11/stl.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "hornbeam/model_builder.hpp"

namespace hornbeam::python {
namespace {

/// A contiguous, aligned array. An array over the bytes of a file may be unaligned, and is copied.
template <class Element>
using Array = py::array_t<Element, py::array::c_style | py::array::forcecast |
                                       py::detail::npy_api::NPY_ARRAY_ALIGNED_>;
using IndexArray = Array<std::int64_t>;
/// The fields of `CategorySets`: `nodes`, `code_nodes` and `codes`.
using CategorySets = std::tuple<IndexArray, IndexArray, IndexArray>;

/// Converts the attribute `name` of `source`. A malformed file can put any value there, so this
/// raises TypeError like a failed argument conversion, where `py::cast` would raise RuntimeError.
template <class Field>
void read_field(py::handle source, const char* name, Field& field) {
  const py::object value = source.attr(name);
  py::detail::make_caster<Field> caster;
  if (!caster.load(value, /*convert=*/true))
    throw py::type_error(std::string(py::str("invalid {}: {!r:.60}").format(name, value)));
  field = py::detail::cast_op<Field>(std::move(caster));
}

/// Copies the per-node array `name` of `source` to the `field` of each node.
template <class Field>
void read_node_field(py::handle source, const char* name, SourceTree& tree,
                     Field SourceNode::* field) {
  Array<Field> values;
  read_field(source, name, values);
  if (values.ndim() != 1 || static_cast<std::size_t>(values.size()) != tree.nodes.size()) {
    throw py::value_error(std::string("a tree's array '") + name + "' must have length " +
                          std::to_string(tree.nodes.size()) + ", which is its node count");
  }
  const Field* value = values.data();
  for (SourceNode& node : tree.nodes) node.*field = *value++;
}

void add_category_sets(const CategorySets& sets, SourceTree& tree) {
  const auto& [nodes, code_nodes, codes] = sets;
  const auto check = [](bool is_valid, const char* description, std::int64_t value) {
    if (is_valid) return;
    throw py::value_error(std::string("a tree's category sets have the invalid ") + description +
                          " " + std::to_string(value));
  };
  const auto get_node = [&](std::int64_t index) -> SourceNode& {
    check(static_cast<std::uint64_t>(index) < tree.nodes.size(), "node index", index);
    return tree.nodes[index];
  };
  tree.category_sets.resize(nodes.size());
  for (py::ssize_t i = 0; i < nodes.size(); ++i) get_node(nodes.data()[i]).category_set = i;
  check(code_nodes.size() == codes.size(), "code count", codes.size());
  for (py::ssize_t i = 0; i < codes.size(); ++i) {
    const std::int64_t set_index = get_node(code_nodes.data()[i]).category_set;
    const std::int64_t code = codes.data()[i];
    check(set_index != SourceNode::kNone, "node index", code_nodes.data()[i]);
    check(code >= 0 && code <= UINT32_MAX, "code", code);
    tree.category_sets[set_index].push_back(static_cast<std::uint32_t>(code));
  }
}

SourceTree read_source_tree(py::handle source) {
  SourceTree tree;
  tree.nodes.resize(py::len(source.attr("left")));
  read_node_field(source, "left", tree, &SourceNode::left);
  read_node_field(source, "right", tree, &SourceNode::right);
  read_node_field(source, "columns", tree, &SourceNode::column);
  read_node_field(source, "thresholds", tree, &SourceNode::threshold);
  read_node_field(source, "missing_left", tree, &SourceNode::missing_left);
  read_node_field(source, "covers", tree, &SourceNode::cover);
  if (!source.attr("gains").is_none()) read_node_field(source, "gains", tree, &SourceNode::gain);
  if (!source.attr("sentinels_are_missing").is_none())
    read_node_field(source, "sentinels_are_missing", tree, &SourceNode::sentinels_are_missing);

  std::optional<CategorySets> category_sets;
  read_field(source, "category_sets", category_sets);
  if (category_sets) add_category_sets(*category_sets, tree);

  Array<double> values;
  read_field(source, "values", values);
  tree.values.assign(values.data(), values.data() + values.size());
  tree.n_outputs = values.ndim() == 2 ? static_cast<std::uint32_t>(values.shape(1)) : 1;
  read_field(source, "first_output", tree.first_output);
  read_field(source, "weight", tree.weight);
  read_field(source, "n_deleted", tree.n_deleted);
  return tree;
}

ModelBuilder make_builder(py::handle header) {
  Model model;
  read_field(header, "n_columns", model.schema.n_columns);
  read_field(header, "feature_names", model.schema.names);
  read_field(header, "absent_is_missing", model.schema.absent_is_missing);
  read_field(header, "spaces_as_underscores", model.schema.spaces_as_underscores);
  read_field(header, "matches_by_position", model.schema.matches_by_position);
  read_field(header, "base_scores", model.base_scores);
  read_field(header, "link", model.link);
  read_field(header, "classes", model.classes);
  read_field(header, "aggregation", model.aggregation);
  read_field(header, "trees_per_round", model.trees_per_round);
  read_field(header, "prediction_type", model.prediction_type);

  SourceRules rules;
  read_field(header, "rounds_to_float32", rules.rounds_to_float);
  read_field(header, "ties_go_left", rules.ties_go_left);
  read_field(header, "min_sentinel", rules.min_sentinel);
  read_field(header, "max_sentinel", rules.max_sentinel);
  return {std::move(model), rules};
}

void set_categories(ModelBuilder& builder, std::uint32_t column,
                    decltype(Vocabulary::values) values, std::vector<std::uint32_t> codes,
                    UnknownCategoryPolicy unknown_policy, CodeRounding rounding) {
  builder.set_categories(column, {std::move(values), unknown_policy, rounding}, std::move(codes));
}

}  // namespace

void bind_builder(py::module_& module) {
  py::class_<ModelBuilder>(module, "ModelBuilder")
      .def(py::init(&make_builder))
      .def("set_categories", set_categories)
      .def("ignore_column", &ModelBuilder::ignore_column)
      .def("add_tree",
           [](ModelBuilder& self, py::handle tree) { self.add_tree(read_source_tree(tree)); })
      .def("build", [](ModelBuilder& self) { return BoundModel(std::move(self).finish()); });
}

}  // namespace hornbeam::python
