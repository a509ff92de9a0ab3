// Bindings for distributed training: they adapt a Python communicator and a Python iterator over
// partitions to hornbeam/cluster.hpp, and expose the core's rules for distributing a fit.
#include "hornbeam/cluster.hpp"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings.hpp"
#include "hornbeam/boosting.hpp"
#include "hornbeam/forest.hpp"
#include "hornbeam/gather.hpp"
#include "tables.hpp"

namespace hornbeam::python {
namespace {

/// It must be constructed and destroyed with the GIL held. Its callbacks acquire the GIL.
class PythonShard final : public Cluster {
 public:
  PythonShard(py::object communicator, py::object read_partitions)
      : communicator_(std::move(communicator)),
        world_size_(communicator_.attr("world_size").cast<std::size_t>()),
        worker_rank_(communicator_.attr("worker_rank").cast<std::size_t>()),
        read_partitions_(std::move(read_partitions)) {
    shard.cluster = this;
    shard.read_partitions = [this](const Shard::PartitionVisitor& visit) {
      const py::gil_scoped_acquire gil;
      for (const py::handle item : read_partitions_()) {
        const auto [local_index, table] = item.cast<std::pair<std::size_t, py::object>>();
        const TableView view = make_table_view(table);
        const py::gil_scoped_release released_gil;
        visit(local_index, view);
      }
    };
  }

  std::size_t world_size() const override { return world_size_; }
  std::size_t worker_rank() const override { return worker_rank_; }

  std::vector<std::string_view> all_to_all(const std::vector<std::string_view>& messages) override {
    const py::gil_scoped_acquire gil;
    py::list outgoing;
    for (std::size_t rank = 0; rank < messages.size(); ++rank)
      outgoing.append(py::bytes(rank == worker_rank_ ? "" : messages[rank]));
    received_.clear();
    std::vector<std::string_view> views;
    for (const py::handle message : communicator_.attr("all_to_all")(outgoing)) {
      const py::buffer_info& bytes = received_.emplace_back(message.cast<py::buffer>().request());
      views.emplace_back(static_cast<const char*>(bytes.ptr), bytes.size * bytes.itemsize);
    }
    return views;
  }

  Shard shard;

 private:
  py::object communicator_;
  std::size_t world_size_;
  std::size_t worker_rank_;
  py::object read_partitions_;
  std::vector<py::buffer_info> received_;  // keeps the result of `all_to_all` alive
};

/// Each of `partitions` is a global index and a row count.
Table make_shard_table(py::object communicator,
                       const std::vector<std::pair<std::size_t, std::size_t>>& partitions,
                       std::size_t n_columns, py::object read_partitions) {
  const auto owner =
      std::make_shared<PythonShard>(std::move(communicator), std::move(read_partitions));
  std::size_t total_row_count = 0;
  for (const auto& [global_index, n_rows] : partitions) {
    owner->shard.partitions.push_back({global_index, n_rows});
    total_row_count += n_rows;
  }
  const std::vector<ColumnView> columns(n_columns, make_empty_column(0).view);
  return {total_row_count, n_columns, columns, {}, owner, &owner->shard};
}

/// Python's functions are not in `params` before a fit starts, so placeholders represent them.
/// Each of `metrics` is a name, and whether the metric is a function.
void check_boosting_distributable(BoostingParams params, bool has_custom_loss,
                                  const std::vector<std::pair<std::string, bool>>& metrics) {
  if (has_custom_loss) params.custom_loss = [](auto&&...) {};
  for (const auto& [name, is_custom] : metrics) {
    params.metrics.push_back({name});
    if (is_custom) params.metrics.back().evaluate = [](auto&&...) { return 0.0; };
  }
  check_distributable(params);
}

/// Calls `function`, during which the core calls `check_cancelled` periodically on this thread.
py::object call_with_cancellation_check(const py::object& check_cancelled,
                                        const py::object& function) {
  struct CallbackGuard {
    PyObject* previous;
    ~CallbackGuard() { GilRelease::cancellation_callback = previous; }
  } guard{std::exchange(GilRelease::cancellation_callback, check_cancelled.ptr())};
  return function();
}

}  // namespace

void bind_cluster(py::module_& module) {
  module.def("make_shard_table", make_shard_table);
  module.def("check_distributable", py::overload_cast<const ForestParams&>(check_distributable));
  module.def("check_distributable", check_boosting_distributable);
  module.def("should_gather_rows", should_gather_rows);
  module.def("estimate_boosting_memory", estimate_boosting_memory);
  module.def("is_distributed_checkpoint", is_distributed_checkpoint);
  module.def("call_with_cancellation_check", call_with_cancellation_check);
}

}  // namespace hornbeam::python
