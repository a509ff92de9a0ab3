// Binds read-only access to the structs of hornbeam/model.hpp, for inspection and export.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "arrays.hpp"
#include "bindings.hpp"

namespace hornbeam::python {
namespace {

/// Returns a getter that copies a vector member to a NumPy array.
template <class Owner, class Number>
auto make_array_getter(std::vector<Number> Owner::* member) {
  return [=](const Owner& owner) { return to_array(owner.*member); };
}

/// Returns a getter for the array of `get_field(node)` over a tree's nodes.
template <class GetField>
auto make_node_getter(GetField get_field) {
  return [=](const Tree& tree) {
    py::array_t<decltype(get_field(Node()))> values(tree.nodes.size());
    std::transform(tree.nodes.begin(), tree.nodes.end(), values.mutable_data(), get_field);
    return values;
  };
}

void bind_tree(py::module_& module) {
  py::native_enum<NodeType>(module, "NodeType", "enum.IntEnum")
      .value("leaf", NodeType::kLeaf)
      .value("threshold", NodeType::kThreshold)
      .value("categorical", NodeType::kCategorical)
      .value("oblique", NodeType::kOblique)
      .finalize();
  py::class_<CategoricalSplit>(module, "CategoricalSplit")
      .def_readonly("column", &CategoricalSplit::column)
      .def_readonly("n_branches", &CategoricalSplit::n_branches)
      .def_readonly("default_branch", &CategoricalSplit::default_branch)
      .def_property_readonly("categories", make_array_getter(&CategoricalSplit::categories))
      .def_property_readonly("branches", make_array_getter(&CategoricalSplit::branches));
  py::class_<ProjectionTerm>(module, "ProjectionTerm")
      .def_readonly("feature", &ProjectionTerm::feature)
      .def_readonly("weight", &ProjectionTerm::weight)
      .def_readonly("imputed_value", &ProjectionTerm::imputed_value)
      .def_property_readonly("lower", [](const ProjectionTerm& term) { return term.bounds.lower; })
      .def_property_readonly("upper", [](const ProjectionTerm& term) { return term.bounds.upper; });
  py::class_<Tree>(module, "Tree")
      .def_property_readonly("node_types", make_node_getter([](Node node) {
                               return static_cast<std::uint8_t>(node.type);
                             }))
      .def_property_readonly("missing_left",
                             make_node_getter([](Node node) -> bool { return node.missing_left; }))
      .def_property_readonly(
          "operands", make_node_getter([](Node node) -> std::int64_t { return node.operand; }))
      .def_property_readonly("indices",
                             make_node_getter([](Node node) -> std::int64_t { return node.index; }))
      .def_property_readonly("thresholds",
                             make_node_getter([](Node node) { return node.threshold; }))
      .def_property_readonly("gains", make_node_getter([](Node node) { return node.gain; }))
      .def_property_readonly("covers", make_node_getter([](Node node) { return node.cover; }))
      .def_property_readonly("leaf_values", make_array_getter(&Tree::leaf_values))
      .def_property_readonly("leaf_samples", make_array_getter(&Tree::leaf_samples))
      .def_property_readonly("leaf_sample_ends", make_array_getter(&Tree::leaf_sample_ends))
      .def_readonly("categorical_splits", &Tree::categorical_splits)
      .def_readonly("projections", &Tree::projections)
      .def_readonly("first_output", &Tree::first_output)
      .def_readonly("n_outputs", &Tree::n_outputs)
      .def_readonly("weight", &Tree::weight)
      .def_property_readonly("n_nodes", [](const Tree& tree) { return tree.nodes.size(); })
      .def_property_readonly("n_leaves", &Tree::n_leaves)
      .def_property_readonly("depth", &Tree::depth);
}

void bind_derived_features(py::module_& module) {
  py::class_<TimeZone>(module, "TimeZone")
      .def_property_readonly("transitions", make_array_getter(&TimeZone::transitions))
      .def_property_readonly("offsets", make_array_getter(&TimeZone::offsets));
  py::native_enum<CalendarField>(module, "CalendarField", "enum.Enum")
      .value("minute", CalendarField::kMinute)
      .value("hour", CalendarField::kHour)
      .value("weekday", CalendarField::kWeekday)
      .value("day_of_month", CalendarField::kDayOfMonth)
      .value("days_to_month_end", CalendarField::kDaysToMonthEnd)
      .value("month", CalendarField::kMonth)
      .value("day_of_year", CalendarField::kDayOfYear)
      .value("difference", CalendarField::kDifference)
      .finalize();
  py::class_<CalendarFeature>(module, "CalendarFeature")
      .def_readonly("field", &CalendarFeature::field)
      .def_readonly("columns", &CalendarFeature::columns);
  py::class_<NgramModel>(module, "NgramModel")
      .def_property_readonly("keys", make_array_getter(&NgramModel::keys))
      .def_property_readonly("idfs", make_array_getter(&NgramModel::idfs))
      .def_property_readonly("weights", make_array_getter(&NgramModel::weights));
  py::class_<TextEncoding>(module, "TextEncoding")
      .def_readonly("column", &TextEncoding::column)
      .def_readonly("n_scores", &TextEncoding::n_scores)
      .def_readonly("words", &TextEncoding::words)
      .def_readonly("characters", &TextEncoding::characters)
      .def_readonly("tokens", &TextEncoding::tokens);
  py::class_<DerivedFeatures>(module, "DerivedFeatures")
      .def_readonly("calendar", &DerivedFeatures::calendar)
      .def_readonly("time_zones", &DerivedFeatures::time_zones)
      .def_readonly("texts", &DerivedFeatures::texts);
}

void bind_schema(py::module_& module) {
  py::native_enum<UnknownCategoryPolicy>(module, "UnknownCategoryPolicy", "enum.Enum")
      .value("missing", UnknownCategoryPolicy::kMissing)
      .value("error", UnknownCategoryPolicy::kError)
      .value("rare", UnknownCategoryPolicy::kRare)
      .finalize();
  py::native_enum<CodeRounding>(module, "CodeRounding", "enum.Enum")
      .value("none", CodeRounding::kNone)
      .value("truncate", CodeRounding::kTruncate)
      .value("floor_float32", CodeRounding::kFloorFloat32)
      .finalize();
  py::class_<Vocabulary>(module, "Vocabulary")
      .def_readonly("values", &Vocabulary::values)
      .def_readonly("rounding", &Vocabulary::rounding)
      .def_readonly("unknown_policy", &Vocabulary::unknown_policy);
  module.attr("COUNT_ENCODING") = EncodedFeature::kCountEncoding;
  py::class_<EncodedFeature>(module, "EncodedFeature")
      .def_readonly("target_index", &EncodedFeature::target_index)
      .def_property_readonly("values", make_array_getter(&EncodedFeature::values));
  py::class_<CategoricalEncoding>(module, "CategoricalEncoding")
      .def_readonly("columns", &CategoricalEncoding::columns)
      .def_property_readonly("pairs", make_array_getter(&CategoricalEncoding::pairs))
      .def_readonly("encoded_features", &CategoricalEncoding::encoded_features);
  py::class_<Schema>(module, "Schema")
      .def_readonly("n_columns", &Schema::n_columns)
      .def_readonly("names", &Schema::names)
      .def_readonly("absent_is_missing", &Schema::absent_is_missing)
      .def_readonly("spaces_as_underscores", &Schema::spaces_as_underscores)
      .def_readonly("matches_by_position", &Schema::matches_by_position)
      .def("get_column_type",
           [](const Schema& schema, std::size_t column) {
             if (column >= schema.n_columns) throw py::index_error();
             return schema.kind(column);
           })
      .def_readonly("vocabularies", &Schema::vocabularies)
      .def_readonly("derived", &Schema::derived)
      .def_readonly("encodings", &Schema::encodings);
}

}  // namespace

void bind_structure(py::module_& module) {
  bind_tree(module);
  bind_derived_features(module);
  bind_schema(module);
  py::native_enum<Aggregation>(module, "Aggregation", "enum.Enum")
      .value("sum", Aggregation::kSum)
      .value("mean", Aggregation::kMean)
      .value("weighted_median", Aggregation::kWeightedMedian)
      .finalize();
  py::native_enum<Link>(module, "Link", "enum.Enum")
      .value("identity", Link::kIdentity)
      .value("sigmoid", Link::kSigmoid)
      .value("softmax", Link::kSoftmax)
      .value("exp", Link::kExp)
      .value("ascending", Link::kAscending)
      .value("logistic", Link::kLogistic)
      .value("normal", Link::kNormal)
      .finalize();
  py::native_enum<PredictionType>(module, "PredictionType", "enum.Enum")
      .value("targets", PredictionType::kTargets)
      .value("ranking", PredictionType::kRanking)
      .value("hazard", PredictionType::kHazard)
      .value("survival_time", PredictionType::kSurvivalTime)
      .finalize();
  py::class_<Evaluation>(module, "Evaluation")
      .def_readonly("dataset_name", &Evaluation::dataset_name)
      .def_readonly("metric", &Evaluation::metric)
      .def_readonly("value", &Evaluation::value);
  py::class_<Model>(module, "Structure")
      .def_readonly("schema", &Model::schema)
      .def_readonly("aggregation", &Model::aggregation)
      .def_readonly("link", &Model::link)
      .def_readonly("prediction_type", &Model::prediction_type)
      .def_property_readonly("base_scores", make_array_getter(&Model::base_scores))
      .def_readonly("evaluations", &Model::evaluations)
      .def_readonly("requires_offsets", &Model::requires_offsets)
      .def_readonly("trees_per_round", &Model::trees_per_round)
      .def(
          "get_tree", [](const Model& model, std::size_t index) { return &model.trees.at(index); },
          py::return_value_policy::reference_internal);
}

}  // namespace hornbeam::python
