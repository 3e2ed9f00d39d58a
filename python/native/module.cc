// fenc._native. The package's Python is its only caller, and fenc/_native.pyi has its types.

#include <algorithm>
#include <memory>
#include <optional>

#include <absl/time/clock.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/rows/pinned_model.h"
#include "engine/loaded_model.h"
#include "python/native/arrays.h"
#include "python/native/engines.h"
#include "python/native/errors.h"
#include "python/native/run.h"
#include "python/native/updates.h"

namespace fenc::python {
namespace {

using client::Client;
using client::Described;
using client::PinnedModel;
using frames::LocalModel;
using frames::OutputFrame;
using frames::RowModel;

// Paths and settings need not be UTF-8.
nb::bytes Bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }
std::string Text(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::list Describe(const std::vector<frames::PortSchema>& ports) {
  nb::list list;
  for (const frames::PortSchema& port : ports) {
    const std::vector<int64_t> shape(port.type.shape.begin(), port.type.shape.end());
    list.append(nb::make_tuple(port.name, NameOf(port.type.dtype),
                               port.type.any_rank ? std::nullopt : std::optional(shape)));
  }
  return list;
}

void DefineRowModel(nb::module_& module) {
  nb::class_<RowModel>(module, "RowModel")
      .def_prop_ro("name", [](const RowModel& model) { return Printable(model.schema().model); })
      .def_prop_ro("inputs", [](const RowModel& model) { return Describe(model.schema().inputs); })
      .def_prop_ro("outputs",
                   [](const RowModel& model) { return Describe(model.schema().outputs); })
      .def_prop_ro("row_wise",
                   [](const RowModel& model) { return model.schema().row_wise == true; })
      .def("input_columns",
           [](const RowModel& model, const Names& named) {
             return OrRaise(frames::LayOutInputs(model.schema(), named, "columns=")).names();
           })
      .def("transform", TransformColumns);

  nb::class_<OutputFrame>(module, "OutputFrame")
      .def(
          "__arrow_c_array__",
          [](const OutputFrame& frame, nb::handle) { return ToCapsules(frame); },
          nb::arg("requested_schema") = nb::none())
      .def("blocks", [](nb::pointer_and_handle<OutputFrame> frame) {
        nb::list blocks;
        for (const frames::Output& output : frame.p->outputs) {
          const int64_t shape[] = {std::ssize(output.names), frame.p->rows};
          const bool is_plain =
              output.datatype != DataType::kBytes && output.list_offsets.size() == 0;
          blocks.append(nb::make_tuple(
              output.names, !is_plain
                                ? nb::none()
                                : ToNumpy(output.datatype, shape, output.values.data(), frame.h)));
        }
        return blocks;
      });
}

std::shared_ptr<LocalModel> Load(const nb::bytes& path, const std::string& device, int gpu,
                                 std::optional<int> threads, std::optional<int64_t> pool_bytes,
                                 const std::vector<std::string>& outputs) {
  std::optional<Device> chosen;
  if (device != "auto") chosen = device == "cpu" ? Device::kCpu : Device::kCuda;
  const Engine engine = EngineFor(chosen, gpu, threads, pool_bytes);
  const KeepCurrentGpu keep(chosen != Device::kCpu);
  const Model model = WithoutGil([&, file = Text(path)] { return engine.Load(file, outputs); });
  return {new LocalModel(model), [](LocalModel* local) {
            const KeepCurrentGpu while_freeing(UsesGpu(*local));
            delete local;
          }};
}

void DefineLocalModel(nb::module_& module) {
  module.def("load", Load, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg());
  nb::class_<LocalModel, RowModel>(module, "LocalModel")
      .def("run", RunLocal, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("unknown_keys",
           [](const LocalModel& local) {
             const KeepCurrentGpu keep(UsesGpu(local));
             return local.model().unknown_keys();
           })
      .def_prop_ro("plan", &LocalModel::plan_json)
      .def_prop_ro("version",
                   [](const LocalModel& local) { return local.model().origin().source.version; })
      .def_prop_ro("fingerprint",
                   [](const LocalModel& local) { return local.model().origin().fingerprint; })
      .def_prop_ro("update_id",
                   [](const LocalModel& local) { return local.model().origin().update_id; })
      .def("files",
           [](const LocalModel& local) {
             const auto& [source, files, fingerprint, deltas, update_id] = local.model().origin();
             nb::list data;
             for (const auto& [path, file] : files) {
               if (!file.ranges.empty()) data.append(Bytes(path));
             }
             nb::list updates;
             for (const std::filesystem::path& path : deltas) updates.append(Bytes(path));
             return nb::make_tuple(Bytes(source.file), data, updates, Bytes(source.settings.yaml),
                                   Bytes(source.settings.triton));
           })
      .def("files_changed", [](const LocalModel& local) {
        return std::ranges::any_of(local.model().origin().files, [](const auto& seen) {
          return FileStamp::Of(seen.first) != seen.second.stamp;
        });
      });
}

Client Connect(const nb::dict& given) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(given[name]); };
  return OrRaise(Client::Create({.address = text("address"),
                                 .timeout = absl::Seconds(nb::cast<double>(given["timeout"])),
                                 .connections = nb::cast<int>(given["connections"]),
                                 .retry = {.max_attempts = nb::cast<int>(given["max_attempts"])},
                                 .tls = {nb::cast<bool>(given["tls"]), text("ca_cert"),
                                         text("cert"), text("key"), text("server_name")},
                                 .token = text("token"),
                                 .token_file = text("token_file")}));
}

void DefineClient(nb::module_& module) {
  module.def("connect", Connect);
  nb::class_<Described>(module, "Described")
      .def_prop_ro(
          "fingerprint",
          [](const Described& model) { return model.Property(client::kFingerprintProperty); })
      .def_prop_ro("update",
                   [](const Described& model) { return model.Property(client::kUpdateProperty); })
      .def_prop_ro("plan",
                   [](const Described& model) { return model.Property(client::kPlanProperty); });
  nb::class_<PinnedModel, RowModel>(module, "PinnedModel").def("run", RunRemote);
  nb::class_<Client>(module, "Client")
      .def("ready", [](const Client& client) { return WithoutGil([&] { return client.Ready(); }); })
      .def("models",
           [](const Client& client) {
             nb::list models;
             for (const client::ModelStatus& model : WithoutGil([&] { return client.Models(); }))
               models.append(nb::make_tuple(model.name, model.version, model.state, model.reason));
             return models;
           })
      .def(
          "describe",
          [](const Client& client, const std::string& name, const std::string& version,
             std::optional<double> seconds) {
            client::CallOptions call;
            if (seconds) call.timeout = absl::Seconds(*seconds);
            return WithoutGil([&] { return Described::Ask(client, {name, version}, call); });
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "pin",
          [](const Client& client, const std::string& name, const std::string& version,
             std::shared_ptr<const Described> described, int threads, int tries,
             bool across_updates, std::optional<double> seconds) {
            PinnedModel::Options options{&ThreadsFor(threads), tries, {}, across_updates};
            if (seconds) options.deadline = absl::Now() + absl::Seconds(*seconds);
            return std::make_shared<PinnedModel>(client, client::ModelId{name, version},
                                                 std::move(described), options);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace
}  // namespace fenc::python

// NOLINTNEXTLINE: the macro's own code is not this project's.
NB_MODULE(_native, module) {
  // A model that is still alive at exit is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("version") = FENC_VERSION;
  fenc::python::DefineRowModel(module);
  fenc::python::DefineLocalModel(module);
  fenc::python::DefineClient(module);
  fenc::python::DefineUpdates(module);
}
