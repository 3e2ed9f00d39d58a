#include "engine/delegate/delegate.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/quote.h"
#include "base/status.h"
#include "engine/delegate/mend_nodes.h"
#include "engine/delegate/ort_tensors.h"
#include "engine/delegate/write_model.h"

namespace fenc {
namespace {

class Delegated final : public Routine {
 public:
  absl::Status Open(const Graph& part, bool predicts_each_row) {
    const absl::StatusOr<ort::Environment>& environment = ort::TheEnvironment();
    FENC_RETURN_IF_ERROR(environment.status());
    FENC_ASSIGN_OR_RETURN(const std::string file, WriteModel(part));
    file_bytes_ = std::ssize(file);
    OrtSession* session = nullptr;
    FENC_RETURN_IF_ERROR(FENC_ORT(CreateSessionFromArray, environment->env, file.data(),
                                  file.size(), environment->options, &session));
    session_.reset(session);
    names_.reserve(part.inputs.size() + part.outputs.size());
    for (const GraphInput& input : part.inputs)
      inputs_.push_back(names_.emplace_back(input.name).c_str());
    for (const GraphOutput& output : part.outputs)
      outputs_.push_back(names_.emplace_back(output.name).c_str());
    is_late_ = !predicts_each_row;
    return is_late_ ? AskForTypes() : TryRows(part.inputs[0].type);
  }

  Traits traits() const override {
    return {.kind = "delegated",
            .library = "ONNX Runtime",
            .needs_exact_inputs = true,
            .routine = this};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    Types types = types_;
    if (is_late_) return types;
    for (TensorType& type : types) type.shape[0] = inputs[0].shape[0];
    return types;
  }

  bool KeepsRows(const Operands& /*inputs*/) const override { return !is_late_; }
  bool has_late_outputs() const override { return is_late_; }
  int64_t held_bytes() const override { return 3 * file_bytes_; }

  // A forest takes about this long for its size. Of other nodes nothing is known, and the figure
  // only keeps them off the threads that are for brief work.
  double Nanoseconds(const Operands& inputs) const override {
    if (is_late_) return 1e6;
    return 3e3 +
           static_cast<double>(inputs[0].shape[0]) * (20 + 0.02 * static_cast<double>(file_bytes_));
  }

  absl::StatusOr<std::vector<Literal>> Run(std::span<const Literal> inputs,
                                           Allowance& allowance) const override {
    const ort::Metered metered(allowance);
    absl::StatusOr<std::vector<Literal>> results = RunSession(inputs, allowance);
    FENC_RETURN_IF_ERROR(metered.refusal());
    if (!absl::IsInvalidArgument(results.status())) return results;
    return Annotate(results.status(), "ONNX Runtime");
  }

 private:
  absl::Status AskForTypes() {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      OrtTypeInfo* info = nullptr;
      FENC_RETURN_IF_ERROR(FENC_ORT(SessionGetOutputTypeInfo, session_.get(), i, &info));
      const ort::Owned<OrtTypeInfo> owned(info, ort::Api().ReleaseTypeInfo);
      const OrtTensorTypeAndShapeInfo* tensor = nullptr;
      FENC_RETURN_IF_ERROR(FENC_ORT(CastTypeInfoToTensorInfo, info, &tensor));
      if (tensor == nullptr) return Unsupported("the output ", Quote(outputs_[i]), " is no tensor");
      FENC_ASSIGN_OR_RETURN(TensorType type, ort::TypeOf(tensor));
      type.any_rank = type.shape.empty();  // It says the same of a scalar and of an unknown rank.
      types_.push_back(type);
    }
    return absl::OkStatus();
  }

  // ONNX's own inference does not give these operators' shapes in every version.
  absl::Status TryRows(TensorType type) {
    constexpr int64_t kRows = 2;
    constexpr int64_t kMaxWidth = 1 << 24;
    if (type.shape[1] > kMaxWidth) return Unsupported("its input is ", ToString(type));
    type.shape[0] = kRows;
    const Literal zeros{type, HostBuffer::Of(std::vector<std::byte>(*ByteSize(type)))};
    Allowance any(nullptr);
    FENC_ASSIGN_OR_RETURN(const std::vector<Literal> results, RunSession({&zeros, 1}, any));
    for (const Literal& result : results) {
      if (result.type.shape.empty() || result.type.shape[0] != kRows)
        return Unsupported("it gives ", ToString(result.type), " for ", ToString(type));
      types_.push_back(result.type);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Literal>> RunSession(std::span<const Literal> inputs,
                                                  Allowance& allowance) const {
    std::vector<ort::Owned<OrtValue>> owned;
    std::vector<const OrtValue*> given;
    for (const Literal& input : inputs) {
      FENC_ASSIGN_OR_RETURN(ort::Owned<OrtValue> value, ort::ToOrt(input, allowance));
      given.push_back(owned.emplace_back(std::move(value)).get());
    }
    std::vector<OrtValue*> made(outputs_.size());
    const absl::Status ran = FENC_ORT(Run, session_.get(), nullptr, inputs_.data(), given.data(),
                                      given.size(), outputs_.data(), made.size(), made.data());
    for (OrtValue* value : made) owned.emplace_back(value, ort::Api().ReleaseValue);
    FENC_RETURN_IF_ERROR(ran);
    std::vector<Literal> results;
    for (const OrtValue* value : made) {
      FENC_ASSIGN_OR_RETURN(Literal result, ort::ViewOf(value, allowance));
      if (result.type.dtype != DataType::kBytes) {
        FENC_RETURN_IF_ERROR(allowance.Take(result.data.size()));
        FENC_ASSIGN_OR_RETURN(const HostBuffer copy, HostBuffer::Allocate(result.data.size()));
        std::copy_n(result.data.data(), copy.size(), copy.data());
        result.data = copy;
      }
      results.push_back(std::move(result));
    }
    return results;
  }

  ort::Owned<OrtSession> session_{nullptr, ort::Api().ReleaseSession};
  std::vector<std::string> names_;
  std::vector<const char*> inputs_;
  std::vector<const char*> outputs_;
  Types types_;
  bool is_late_ = true;
  int64_t file_bytes_ = 0;
};

}  // namespace

bool PredictsEachRow(const Node& node, const TensorType& input) {
  return node.domain == "ai.onnx.ml" && node.inputs.size() == 1 &&
         (node.op_type.starts_with("TreeEnsemble") || node.op_type.starts_with("SVM")) &&
         input.dtype != DataType::kBytes && input.rank() == 2 && input.shape[1] > 0;
}

absl::StatusOr<OperationPtr> Delegate(Graph part, const TableOptions& tables) {
  const bool predicts_each_row = part.nodes.size() == 1 && part.inputs.size() == 1 &&
                                 PredictsEachRow(part.nodes[0], part.inputs[0].type);
  // So that it can be tried on any number of rows, and be given a share of them.
  if (predicts_each_row) part.inputs[0].type.shape[0] = kFreeDim;
  FENC_RETURN_IF_ERROR(MendNodes(tables, part));
  auto operation = std::make_shared<Delegated>();
  FENC_RETURN_IF_ERROR(operation->Open(part, predicts_each_row));
  return operation;
}

}  // namespace fenc
