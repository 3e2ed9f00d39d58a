#include "python/native/run.h"

#include <algorithm>

#include "base/status.h"
#include "engine/runtime/runtime.h"
#include "frames/transform.h"
#include "python/native/arrays.h"
#include "python/native/engines.h"
#include "python/native/errors.h"

namespace fenc::python {
namespace {

nb::dict ToDict(std::vector<Tensor> tensors) {
  nb::dict arrays;
  for (Tensor& tensor : tensors) {
    const nb::str name(tensor.name().data(), tensor.name().size());
    arrays[name] = ToNumpy(std::move(tensor));
  }
  return arrays;
}

bool GivesText(const Model& model, const Names& wanted) {
  return std::ranges::any_of(model.outputs(), [&](const TensorInfo& output) {
    return output.type.dtype == DataType::kBytes &&
           (wanted.empty() || std::ranges::count(wanted, output.name) > 0);
  });
}

nb::dict RunOnGpu(const Call& call, const Inputs::Gpu& gpu, nb::handle allocate) {
  const DLPackExchangeAPI* exchange = ExchangeOf(gpu.example);
  nb::dict arrays;
  std::vector<nb::object> owners(call.output_count());
  std::vector<std::span<std::byte>> buffers;
  for (size_t i = 0; i < call.output_count(); ++i) {
    const TensorType& type = call.output_type(i);
    void* data = nullptr;
    nb::object array;
    if (exchange != nullptr) {
      array = AllocateDlpack(*exchange, gpu.device, type, data);
    } else {
      nb::list shape;
      for (const int64_t size : type.shape) shape.append(size);
      array = allocate(gpu.example, nb::tuple(shape), NameOf(type.dtype));
      const DLTensor made = ViewDlpack(array, gpu.stream, owners[i]);
      if (FromDlpack(made.dtype) != type.dtype || !IsOnGpu(made.device) || !IsRowMajor(made)) {
        Raise(Invalid("output ", Quote(call.output_name(i)), ": the inputs' framework cannot make ",
                      ToString(type), " on the GPU; in JAX, set jax_enable_x64"));
      }
      data = DataOf(made);
    }
    arrays[nb::str(call.output_name(i).data(), call.output_name(i).size())] = array;
    buffers.emplace_back(static_cast<std::byte*>(data), call.output_bytes(i));
  }
  WithoutGil([&] { return call.Run(buffers, gpu.stream); });
  return arrays;
}

template <typename Arrow>
Arrow& Inside(nb::handle capsule, const char* name) {
  auto* arrow = static_cast<Arrow*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (arrow == nullptr) throw nb::python_error();
  return *arrow;
}

frames::Column ImportColumn(const std::string& name, nb::handle column) {
  if (nb::hasattr(column, "__arrow_c_stream__")) {
    const nb::object capsule = column.attr("__arrow_c_stream__")();
    return OrRaise(
        frames::Column::FromStream(name, Inside<ArrowArrayStream>(capsule, "arrow_array_stream")));
  }
  const nb::object capsules = column.attr("__arrow_c_array__")();
  return OrRaise(frames::Column::FromArray(name, Inside<ArrowSchema>(capsules[0], "arrow_schema"),
                                           Inside<ArrowArray>(capsules[1], "arrow_array")));
}

template <typename Arrow>
nb::capsule Enclose(const Arrow& arrow, const char* name) {
  return nb::capsule(new Arrow(arrow), name, [](void* enclosed) noexcept {
    auto* owned = static_cast<Arrow*>(enclosed);
    if (owned->release != nullptr) owned->release(owned);
    delete owned;
  });
}

}  // namespace

bool UsesGpu(const frames::RowModel& model) {
  const auto* local = dynamic_cast<const frames::LocalModel*>(&model);
  return local != nullptr && local->model().runtime().backends().cuda != nullptr;
}

nb::dict RunLocal(const frames::LocalModel& local, const nb::dict& arrays, const Names& outputs,
                  nb::handle convert, nb::handle allocate, nb::handle like) {
  const Model& model = local.model();
  const Inputs inputs(arrays, convert, like, &model.plan());
  const KeepCurrentGpu keep(UsesGpu(local));
  CallOptions options{.outputs = {outputs.begin(), outputs.end()}};
  const std::optional<Inputs::Gpu>& gpu = inputs.gpu();
  if (const int ours = model.runtime().options().cuda.device;
      gpu && (!UsesGpu(local) || gpu->device.device_id != ours)) {
    Raise(Invalid("an input is on cuda:", gpu->device.device_id, ", but the model is on ",
                  UsesGpu(local) ? absl::StrCat("cuda:", ours) : "the CPU",
                  "; load it with device=\"cuda:", gpu->device.device_id, "\""));
  }
  if (gpu && !GivesText(model, outputs) && !model.plan().has_late_outputs) {
    options.output_memory = Memory::kGpu;
    options.wait = !gpu->keeps_order;
    return RunOnGpu(WithoutGil([&] { return model.Prepare(inputs.tensors(), options); }), *gpu,
                    allocate);
  }
  return ToDict(WithoutGil([&]() -> absl::StatusOr<std::vector<Tensor>> {
    FENC_ASSIGN_OR_RETURN(const Call call, model.Prepare(inputs.tensors(), options));
    return call.Run(gpu ? gpu->stream : nullptr);
  }));
}

nb::dict RunRemote(const frames::RowModel& model, const nb::dict& arrays, const Names& outputs,
                   nb::handle convert) {
  const Inputs inputs(arrays, convert);
  if (inputs.gpu()) {
    Raise(
        Invalid("an input is on the GPU, and a server takes only the host's; copy it there, or use "
                "fenc.load"));
  }
  const std::vector<frames::PortSchema> wanted = OrRaise(model.schema().Outputs(outputs));
  return ToDict(WithoutGil([&] { return model.Run({inputs.tensors(), wanted}); }));
}

frames::OutputFrame TransformColumns(const frames::RowModel& model, const nb::list& columns,
                                     const Names& named, const Names& outputs, bool rounds) {
  const frames::InputLayout layout =
      OrRaise(frames::LayOutInputs(model.schema(), named, "columns="));
  const std::vector<frames::PortSchema> wanted = OrRaise(model.schema().Outputs(outputs));
  std::vector<frames::Column> imported;
  for (const nb::handle column : columns)
    imported.push_back(ImportColumn(layout.columns.at(imported.size()).name, column));
  const KeepCurrentGpu keep(UsesGpu(model));
  return WithoutGil(
      [&] { return frames::Transform(model, layout, imported, wanted, {.rounds = rounds}); });
}

nb::tuple ToCapsules(const frames::OutputFrame& frame) {
  ArrowSchema schema{};
  ArrowArray array{};
  frame.Export(schema, array);
  return nb::make_tuple(Enclose(schema, "arrow_schema"), Enclose(array, "arrow_array"));
}

}  // namespace fenc::python
