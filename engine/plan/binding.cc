#include "engine/plan/binding.h"

#include <algorithm>
#include <optional>

#include "base/checked.h"
#include "base/quote.h"
#include "base/status.h"
#include "engine/ops/primitives.h"
#include "engine/ops/routine.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/scratch.h"

namespace fenc {
namespace {

using Space = Location::Space;

// Up to this size, a kernel reaches across the bus in less time than it takes to queue a copy.
constexpr int64_t kMaxUncopiedBytes = 64 << 10;

class Binder {
 public:
  Binder(const Plan& plan, const Signature& signature)
      : plan_(plan), signature_(signature), values_(plan.values.size()) {
    binding_.keys_looked_up.resize(plan.tables.size());
    next_status_ = binding_.statuses = static_cast<int>(plan.tables.size());
    binding_.is_text_read_on_host.resize(plan.inputs.size());
    bool gpu_reads_text = false;
    for (const PlanNode& node : plan.nodes) {
      binding_.statuses += node.operation->traits().may_fail ? 1 : 0;
      gpu_reads_text |=
          node.device == Device::kCuda && std::ranges::any_of(node.inputs, [&](ValueId id) {
            return id != kNoValue && plan.values[id].type.dtype == DataType::kBytes;
          });
    }
    binding_.statuses += gpu_reads_text ? 1 : 0;
  }

  absl::StatusOr<Binding> Run(int64_t max_bytes) {
    FENC_RETURN_IF_ERROR(BindSources());
    for (const PlanNode& node : plan_.nodes) {
      if (const absl::Status status = Infer(node); !status.ok()) {
        return Annotate(status, Label(node));
      }
    }
    for (size_t i = 0; i < signature_.outputs.size(); ++i) {
      const ValueId id = plan_.outputs[signature_.outputs[i]].value;
      binding_.outputs.push_back(values_[id].type);
      binding_.output_bytes.push_back(values_[id].bytes);
      if (i == 0) binding_.known_output = OwnerOf(id).data;
      OwnerOf(id).reply = OutputLocation(i);
    }
    binding_.bytes_made = BytesMade();
    FENC_RETURN_IF_ERROR(binding_.CheckBytesMade(max_bytes));
    for (const PlanNode& node : plan_.nodes) Schedule(node);
    for (size_t i = 0; i < signature_.outputs.size(); ++i) Deliver(i);
    FENC_RETURN_IF_ERROR(status_);
    LayOutScratch(scratch_tensors_, binding_);
    return std::move(binding_);
  }

 private:
  struct BoundValue {
    TensorType type;
    int64_t bytes = 0;
    ValueId owner = 0;               // Itself, unless it is a view.
    std::optional<HostBuffer> data;  // If it is known already.
    PerDevice<std::optional<Location>> copies;
    std::optional<Location> reply;  // The caller's buffer, if the value is wanted.
    std::optional<Location> gpu_text;
  };

  BoundValue& OwnerOf(ValueId id) { return values_[values_[id].owner]; }

  Location CallersBuffer(Space space, size_t position) const {
    const size_t index = position + (space == Space::kOutput ? plan_.inputs.size() : 0);
    const Memory memory = signature_.memory[signature_.memory.size() == 1 ? 0 : index];
    return {space, memory == Memory::kGpu ? Device::kCuda : Device::kCpu,
            static_cast<int64_t>(position), memory == Memory::kPinned};
  }
  Location OutputLocation(size_t output) const { return CallersBuffer(Space::kOutput, output); }

  // A lookup goes through its keys and values once and in order, so at any size it can use pinned
  // memory in place. Both directions of the bus then work at once, and beside the search.
  static bool Reaches(const PlanNode& node, const std::optional<Location>& buffer, int64_t bytes) {
    if (!buffer || buffer->device == node.device) return buffer.has_value();
    return buffer->pinned &&
           (bytes <= kMaxUncopiedBytes || node.operation->traits().lookup != nullptr);
  }

  Operands OperandsOf(const Values& ids) const {
    Operands operands;
    operands.reserve(ids.size());
    for (const ValueId id : ids) {
      operands.push_back(id == kNoValue ? Operand{{}, false}
                                        : Operand{values_[id].type, true, values_[id].data});
    }
    return operands;
  }

  Types TypesOf(const std::vector<ValueId>& ids) const {
    Types types;
    types.reserve(ids.size());
    for (const ValueId id : ids) types.push_back(values_[id].type);
    return types;
  }

  absl::Status Define(ValueId id, TensorType type) {
    if (plan_.values[id].is_late) type = {type.dtype, {0}};
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
    values_[id] = {std::move(type), bytes, id};
    return absl::OkStatus();
  }

  absl::Status BindSources() {
    for (ValueId id = 0; id < std::ssize(plan_.values); ++id) {
      if (!plan_.values[id].constant) continue;
      FENC_RETURN_IF_ERROR(Define(id, plan_.values[id].type));
      values_[id].data = plan_.values[id].constant;
      values_[id].copies.cpu = {Space::kConstant, Device::kCpu, id};
      if (plan_.values[id].read_on_gpu)
        values_[id].copies.cuda = {Space::kConstant, Device::kCuda, id};
    }
    auto parameter = signature_.parameters.begin();
    for (int64_t i = 0; i < std::ssize(plan_.inputs); ++i) {
      const Port& input = plan_.inputs[i];
      if (input.default_value != kNoValue && signature_.inputs[i] == Signature::LeftOut()) {
        values_[input.value] = values_[input.default_value];
        continue;
      }
      FENC_RETURN_IF_ERROR(Define(input.value, {plan_.TypeOf(input).dtype, signature_.inputs[i]}));
      binding_.input_bytes += values_[input.value].bytes;
      const Location given = CallersBuffer(Space::kInput, i);
      values_[input.value].copies[given.device] = given;
      if (!plan_.values[input.value].is_parameter) continue;
      values_[input.value].data = HostBuffer::Of(std::vector(parameter->begin(), parameter->end()));
      ++parameter;
    }
    return absl::OkStatus();
  }

  absl::Status Infer(const PlanNode& node) {
    Operands inputs = OperandsOf(node.inputs);
    if (node.image_map >= 0) inputs[0].images = &signature_.images.at(node.image_map);
    FENC_ASSIGN_OR_RETURN(const Types outputs, node.operation->Infer(inputs));
    if (outputs.size() != node.outputs.size())
      return absl::InternalError("its number of outputs has changed");
    for (size_t i = 0; i < outputs.size(); ++i)
      FENC_RETURN_IF_ERROR(Define(node.outputs[i], outputs[i]));
    if (node.runs_at_binding) {
      FENC_ASSIGN_OR_RETURN(const auto data, Evaluate(*node.operation, inputs, outputs));
      for (size_t i = 0; i < data.size(); ++i) {
        values_[node.outputs[i]].data = data[i];
        values_[node.outputs[i]].copies.cpu = Keep(data[i]);
      }
    } else if (!node.only_infers && node.operation->IsView(inputs)) {
      values_[node.outputs[0]].owner = values_[node.inputs[0]].owner;
    }
    return absl::OkStatus();
  }

  bool Runs(const PlanNode& node) const {
    return !node.runs_at_binding && !node.only_infers &&
           values_[node.outputs[0]].owner == node.outputs[0];
  }

  int64_t BytesMade() const {
    Checked made(0);
    for (const PlanNode& node : plan_.nodes) {
      if (!Runs(node)) continue;
      for (const ValueId id : node.outputs) made = made + values_[id].bytes;
    }
    return made.value().value_or(INT64_MAX);
  }

  void Schedule(const PlanNode& node) {
    if (!Runs(node)) return;
    std::vector<Location> outputs;
    outputs.reserve(node.outputs.size());
    for (const ValueId id : node.outputs) outputs.push_back(PlaceOutput(values_[id], node));
    const auto is_empty = [&](ValueId id) { return values_[id].bytes == 0; };
    if (std::ranges::all_of(node.outputs, is_empty) && !plan_.values[node.outputs[0]].is_late)
      return;
    Use(node.device);
    const Operands inputs = OperandsOf(node.inputs);
    if (node.operation->traits().routine != nullptr) return ScheduleRoutine(node, inputs, outputs);
    if (node.image_map >= 0) binding_.actions.emplace_back(MapImages{&node, inputs, outputs[0]});
    for (const LoweredStep& lowered : node.operation->Lower(inputs, TypesOf(node.outputs))) {
      if (is_empty(node.outputs[lowered.output])) continue;
      Launch launch{&node,
                    lowered.step,
                    {},
                    {outputs[lowered.output]},
                    PlaceCoefficients(lowered.coefficients, node.device)};
      launch.cpu_cost = CpuCostOf(launch.step, node, plan_);
      binding_.cpu_cost[node.device] += launch.cpu_cost;
      if (node.operation->traits().may_fail) launch.status = next_status_++;
      if (lowered.written_operand)
        launch.outputs = {PlaceOutput(values_[node.inputs[*lowered.written_operand]], node)};
      if (node.device == Device::kCuda && lowered.workspace_bytes > 0)
        launch.workspace = Reserve(lowered.workspace_bytes, Device::kCuda);
      for (const int i : InputsOf(*node.operation, inputs, lowered)) {
        launch.inputs.push_back(Fetch(OwnerOf(node.inputs[i]), node));
      }
      auto* lookup = std::get_if<LookupStep>(&launch.step);
      if (auto* bag = std::get_if<BagStep>(&launch.step); bag != nullptr && bag->looks_up)
        lookup = &bag->lookup;
      if (lookup != nullptr) lookup->table = node.tables[0];
      for (const int table : node.tables) {
        if (!plan_.tables[table].is_vocabulary) continue;
        binding_.keys_looked_up[table] +=
            lookup != nullptr ? lookup->count : values_[node.outputs[0]].type.shape[0];
      }
      binding_.actions.emplace_back(std::move(launch));
    }
  }

  void ScheduleRoutine(const PlanNode& node, const Operands& inputs,
                       const std::vector<Location>& outputs) {
    const Routine& routine = *node.operation->traits().routine;
    CallRoutine call{&node,
                     TypesOf(node.inputs),
                     TypesOf(node.outputs),
                     {},
                     outputs,
                     Cost(routine.Nanoseconds(inputs))};
    for (const ValueId id : node.inputs) call.inputs.push_back(Fetch(OwnerOf(id), node));
    binding_.cpu_cost.cpu += call.cpu_cost;
    binding_.actions.emplace_back(std::move(call));
    for (size_t i = 0; i < signature_.outputs.size() && routine.has_late_outputs(); ++i) {
      const auto found =
          std::ranges::find(node.outputs, plan_.outputs[signature_.outputs[i]].value);
      if (found != node.outputs.end())
        binding_.late_outputs.emplace_back(i, found - node.outputs.begin());
    }
  }

  void Deliver(size_t output) {
    const BoundValue& value = OwnerOf(plan_.outputs[signature_.outputs[output]].value);
    const Location target = OutputLocation(output);
    if (value.type.dtype == DataType::kBytes && !ReadTextOnHost(value)) return;
    if (value.copies.cpu != target && value.copies.cuda != target) AddCopy(value, target);
  }

  // False, with the call refused, if it is on the GPU alone.
  bool ReadTextOnHost(const BoundValue& text) {
    const Location& place = text.copies.cpu ? *text.copies.cpu : *text.copies.cuda;
    if (place.space != Space::kInput) return true;
    binding_.is_text_read_on_host[place.at] = true;
    if (place.device == Device::kCpu) return true;
    status_.Update(Invalid("input ", Quote(plan_.inputs[place.at].name),
                           ": it is text that the CPU must read, so it must be on the host"));
    return false;
  }

  // Place has seen to it that the GPU reads only inputs and constants.
  Location FetchText(BoundValue& text, Device reader) {
    const Location source = text.copies.cpu ? *text.copies.cpu : *text.copies.cuda;
    if (reader == Device::kCpu) {
      ReadTextOnHost(text);
      return source;
    }
    if (!text.gpu_text) {
      text.gpu_text = {Space::kGpuText, Device::kCuda, std::ssize(binding_.gpu_texts)};
      binding_.gpu_texts.push_back({source, Product(text.type.shape)});
    }
    return *text.gpu_text;
  }

  Location Fetch(BoundValue& value, const PlanNode& reader) {
    if (value.type.dtype == DataType::kBytes) return FetchText(value, reader.device);
    std::optional<Location>& copy = value.copies[reader.device];
    if (copy) return *copy;
    if (Reaches(reader, value.copies.cpu, value.bytes)) return *value.copies.cpu;
    const bool reply_is_there = value.reply && value.reply->device == reader.device;
    const Location target = reply_is_there ? *value.reply : Reserve(value.bytes, reader.device);
    AddCopy(value, target);
    return copy.emplace(target);
  }

  // A wanted value is written straight into the caller's buffer where it can be.
  Location PlaceOutput(BoundValue& value, const PlanNode& writer) {
    const bool in_reply = Reaches(writer, value.reply, value.bytes);
    return value.copies[writer.device].emplace(in_reply ? *value.reply
                                                        : Reserve(value.bytes, writer.device));
  }

  // The location holds the tensor's number, until LayOutScratch makes that an offset.
  Location Reserve(int64_t bytes, Device device) {
    Use(device);
    scratch_tensors_.push_back(bytes);
    return {Space::kScratch, device, std::ssize(scratch_tensors_) - 1};
  }

  Location Keep(const HostBuffer& data) {
    binding_.evaluated.push_back(data);
    return {Space::kEvaluated, Device::kCpu, std::ssize(binding_.evaluated) - 1};
  }

  std::optional<Location> PlaceCoefficients(const HostBuffer& data, Device device) {
    if (data.size() == 0) return std::nullopt;
    if (device == Device::kCpu) return Keep(data);
    auto& kept = binding_.gpu_coefficients;
    if (kept == nullptr) kept = std::make_shared<std::vector<std::byte>>();
    const int64_t offset = RoundUp(std::ssize(*kept), alignof(FourWeights));
    if (offset + data.size() > Binding::kMaxCoefficientBytes) {
      const Location target = Reserve(data.size(), device);
      binding_.actions.emplace_back(Copy{Keep(data), target, data.size()});
      return target;
    }
    kept->resize(offset);
    kept->insert(kept->end(), data.data<std::byte>(), data.data<std::byte>() + data.size());
    return Location{Space::kCoefficients, device, offset};
  }

  void AddCopy(const BoundValue& value, const Location& target) {
    if (value.bytes == 0) return;
    const Device other = target.device == Device::kCpu ? Device::kCuda : Device::kCpu;
    const Device holder = value.copies[target.device] ? target.device : other;
    Location source = *value.copies[holder];
    source.device = holder;  // What the GPU wrote to pinned memory is copied in the GPU's turn.
    Use(source.device == Device::kCuda ? source.device : target.device);
    binding_.actions.emplace_back(Copy{source, target, value.bytes});
  }

  void Use(Device device) {
    const auto statuses = static_cast<int64_t>(binding_.statuses * sizeof(StepStatus));
    int64_t& bytes = binding_.scratch_bytes[device];
    bytes = std::max(bytes, RoundUp(statuses + 1, kScratchAlignment));
  }

  const Plan& plan_;
  const Signature& signature_;
  std::vector<BoundValue> values_;
  Binding binding_;
  int next_status_ = 0;
  absl::Status status_;
  std::vector<int64_t> scratch_tensors_;  // Their sizes.
};

}  // namespace

bool Signature::operator==(const Signature& other) const {
  // A predicate keeps these few words from becoming a call to memcmp for every shape.
  const auto same = [](const Shape& a, const Shape& b) {
    return std::ranges::equal(a, b, std::equal_to());
  };
  return std::ranges::equal(inputs, other.inputs, same) && outputs == other.outputs &&
         memory == other.memory && parameters == other.parameters && images == other.images;
}

uint64_t Signature::Digest() const {
  uint64_t digest = 0;
  for (const Shape& shape : inputs) {
    for (const int64_t size : shape) digest = digest * 8191 + size;
  }
  return digest;
}

absl::Status Binding::CheckBytesMade(int64_t max_bytes) const {
  if (bytes_made <= max_bytes && bytes_made < INT64_MAX) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("its outputs and intermediates would have ",
                                                   bytes_made, " bytes; the limit is ", max_bytes,
                                                   "; send smaller batches"));
}

int64_t Binding::HeldBytes() const {
  constexpr int64_t kBesideElements = 128;
  int64_t bytes = gpu_coefficients ? std::ssize(*gpu_coefficients) : 0;
  for (const HostBuffer& data : evaluated) bytes += data.size() + kBesideElements;
  return bytes + static_cast<int64_t>(sizeof(*this) + actions.size() * sizeof(Action));
}

absl::StatusOr<Binding> Bind(const Plan& plan, const Signature& signature, int64_t max_bytes) {
  return Binder(plan, signature).Run(max_bytes);
}

}  // namespace fenc
