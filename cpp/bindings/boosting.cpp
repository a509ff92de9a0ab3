// Bindings for gradient boosting. The parameters and losses are bound from their declarations, so
// adding one needs no change here.
#include "hornbeam/boosting.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl/filesystem.h>

#include "boosting_callbacks.hpp"

namespace hornbeam::python {
namespace {

/// The offsets have one column for each output, or a single column that applies to all outputs.
using OffsetsAndGroups = std::pair<std::optional<py::array>, std::optional<py::array>>;

/// The arguments of a fit, other than the training arrays and the parameters.
struct BoostingJob : BoostingCallbacks {
  OffsetsAndGroups offsets_and_groups;
  std::optional<std::pair<LabeledArrays, OffsetsAndGroups>> validation;
  std::optional<double> time_limit, checkpoint_interval;
  std::optional<std::filesystem::path> checkpoint;
  std::shared_ptr<BinCache> cache;
  std::optional<BoostingConfiguration> configuration;
  py::object initial_model = py::none();
  py::object partial_result = py::none();  ///< Receives the completed rounds if training fails.
};

LabelledTable add_offsets_and_groups(LabelledTable table, const OffsetsAndGroups& arrays) {
  const auto& [offsets, groups] = arrays;
  if (offsets) table.offsets = make_matrix_view(*offsets);
  if (groups) table.groups = make_column_view(*groups, table.features.n_rows());
  return table;
}

py::tuple convert_result(BoostingResult result) {
  py::dict history;
  for (const MetricHistory& metric : result.history)
    history[py::str(metric.name)] = to_array(metric.values);
  py::list members;
  for (Member& member : result.members) {
    // These functions refer to the job, which the result outlives.
    member.params.custom_loss = {};
    member.params.metrics.clear();
    members.append(py::make_tuple(member.params, member.n_rounds, member.weight));
  }
  return py::make_tuple(BoundModel(std::move(result.model)), members, history,
                        to_array(result.validation_rows), result.validation.split,
                        result.validation.reason, std::move(result.configuration));
}

py::tuple train_from_arrays(const TrainingArrays& arrays, BoostingParams params,
                            std::optional<int> n_jobs, BoostingJob& job) {
  TrainingData data = make_training_data(arrays);
  data.training = add_offsets_and_groups(data.training, job.offsets_and_groups);
  std::optional<LabelledTable> validation;
  if (job.validation)
    validation =
        add_offsets_and_groups(make_labeled_table(job.validation->first), job.validation->second);
  BoostingControl control;
  control.time_limit = job.time_limit;
  control.checkpoint = job.checkpoint;
  control.checkpoint_interval = job.checkpoint_interval;
  control.cache = job.cache.get();
  if (job.configuration) control.configuration = &*job.configuration;
  if (!job.initial_model.is_none())
    control.initial_model = &job.initial_model.cast<const BoundModel&>().model();

  BoostingResult result;
  const std::size_t n_threads = thread_count(n_jobs);
  {
    GilRelease released_gil;
    install_callbacks(job, released_gil, params, control);
    control.on_failure = [&](BoostingResult partial_result) {
      released_gil.call_with_gil(
          [&] { job.partial_result = convert_result(std::move(partial_result)); });
    };
    const auto train_model = [&](Executor& executor) {
      result = train_gradient_boosting(data, params, executor, validation, control);
    };
    with_threads(n_threads, train_model, released_gil.make_cancellation_check());
  }
  return convert_result(std::move(result));
}

double compute_metric_from_arrays(const std::string& metric, BoostingLoss loss,
                                  const LabeledArrays& arrays,
                                  const std::optional<py::array>& groups) {
  Executor serial_executor;
  const LabelledTable table =
      add_offsets_and_groups(make_labeled_table(arrays), {std::nullopt, groups});
  return compute_ordering_metric(metric, loss, table, serial_executor);
}

using ParamsClass = py::class_<BoostingParams, ConditionParams>;

template <class Field>
void bind_param(ParamsClass& params_class, const char* name, Field field, const ParamSpec&) {
  params_class.def_readwrite(name, field);
}

/// Python sees an enumeration, other than the loss, as one of the strings in `spec.choices`.
template <class Enum, class Owner,
          class = std::enable_if_t<std::is_enum_v<Enum> && !std::is_same_v<Enum, BoostingLoss>>>
void bind_param(ParamsClass& params_class, const char* name, std::optional<Enum> Owner::* field,
                const ParamSpec& spec) {
  const auto get_choice = [field, choices = spec.choices](const BoostingParams& params) {
    return params.*field ? choices.at(static_cast<std::size_t>(*(params.*field))) : nullptr;
  };
  const auto set_choice = [name, field, choices = spec.choices](BoostingParams& params,
                                                                const std::string& value) {
    const auto is_match = [&](const char* choice) { return choice && choice == value; };
    const auto match = std::find_if(choices.begin(), choices.end(), is_match);
    if (match == choices.end())
      throw py::value_error("'" + value + "' is not a valid value of " + name);
    params.*field = static_cast<Enum>(match - choices.begin());
  };
  params_class.def_property(name, get_choice, set_choice);
}

/// _estimators/boosting_configuration.py converts these classes to and from plain data.
void bind_configuration(py::module_& module) {
  py::class_<MemberConfiguration>(module, "MemberConfiguration")
      .def(py::init())
      .def_readwrite("params", &MemberConfiguration::params)
      .def_readwrite("weight", &MemberConfiguration::weight)
      .def_readwrite("l2_factor", &MemberConfiguration::l2_factor)
      .def_readwrite("max_split_targets", &MemberConfiguration::max_split_targets)
      .def_readwrite("projections", &MemberConfiguration::projections)
      .def_readwrite("random_stream", &MemberConfiguration::random_stream)
      .def_readwrite("calibration_rounds", &MemberConfiguration::calibration_rounds)
      .def_readwrite("calibration_learning_rate", &MemberConfiguration::calibration_learning_rate);
  py::class_<DerivedFeatureChoices>(module, "DerivedFeatureChoices")
      .def(py::init())
      .def_readonly("calendar", &DerivedFeatureChoices::calendar)
      .def(
          "add_calendar_feature",
          [](DerivedFeatureChoices& self, CalendarField field, std::vector<std::uint32_t> columns) {
            self.calendar.push_back({field, std::move(columns)});
          })
      .def_readwrite("text_columns", &DerivedFeatureChoices::text_columns)
      .def_readwrite("period_column", &DerivedFeatureChoices::period_column)
      .def_readwrite("hides_period_column", &DerivedFeatureChoices::hides_period_column)
      .def_readwrite("period_round_count", &DerivedFeatureChoices::period_round_count);
  py::class_<BoostingConfiguration>(module, "BoostingConfiguration")
      .def(py::init())
      .def_readwrite("members", &BoostingConfiguration::members)
      .def_readwrite("derived", &BoostingConfiguration::derived)
      .def_readwrite("entity_id_column", &BoostingConfiguration::entity_id_column)
      .def_readwrite("match_totals", &BoostingConfiguration::match_totals)
      .def_readwrite("calibration_folds", &BoostingConfiguration::calibration_folds)
      .def_readwrite("calibration_fraction", &BoostingConfiguration::calibration_fraction);
  module.def("list_member_param_names", list_member_param_names);
}

}  // namespace

void bind_boosting(py::module_& module) {
  py::native_enum<BoostingLoss> losses(module, "BoostingLoss", "enum.Enum");
  for (int i = 0; i < static_cast<int>(BoostingLoss::kCount); ++i)
    losses.value(get_loss_name(static_cast<BoostingLoss>(i)), static_cast<BoostingLoss>(i));
  losses.finalize();
  ParamsClass params_class(module, "BoostingParams");
  params_class.def(py::init());
  BoostingParams::for_each_param([&](const char* name, auto field, const ParamSpec& spec) {
    bind_param(params_class, name, field, spec);
  });
  bind_configuration(module);
  py::class_<BinCache, std::shared_ptr<BinCache>>(module, "BinCache")
      .def(py::init())
      .def_property_readonly("n_misses", &BinCache::n_misses);
  py::class_<BoostingJob>(module, "BoostingJob")
      .def(py::init())
      .def_readwrite("loss", &BoostingJob::loss)
      .def_readwrite("metrics", &BoostingJob::metrics)
      .def_readwrite("on_round", &BoostingJob::on_round)
      .def_readwrite("show_progress", &BoostingJob::show_progress)
      .def_readwrite("progress_delay", &BoostingJob::progress_delay)
      .def_readwrite("offsets_and_groups", &BoostingJob::offsets_and_groups)
      .def_readwrite("validation", &BoostingJob::validation)
      .def_readwrite("time_limit", &BoostingJob::time_limit)
      .def_readwrite("checkpoint", &BoostingJob::checkpoint)
      .def_readwrite("checkpoint_interval", &BoostingJob::checkpoint_interval)
      .def_readwrite("cache", &BoostingJob::cache)
      .def_readwrite("configuration", &BoostingJob::configuration)
      .def_readwrite("initial_model", &BoostingJob::initial_model)
      .def_readonly("partial_result", &BoostingJob::partial_result);
  module.def("get_loss_task", get_loss_task);
  module.def("train_gradient_boosting", train_from_arrays);
  module.def("compute_ordering_metric", compute_metric_from_arrays);
}

}  // namespace hornbeam::python
