#include "engine/repository/memory_budget.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace fenc {
namespace {

int64_t TextBytesOf(const Literal& tensor) {
  return tensor.type.dtype == DataType::kBytes ? BytesOfTexts(tensor.values<Text>()) : 0;
}

// What planning and the first binding take for the nodes themselves, as measured on graphs of
// thousands. It is counted in whole MiB, and so not at all for the usual model.
int64_t BytesOfNodes(const Graph& graph) {
  constexpr int64_t kMiB = 1 << 20;
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    // An ai.onnx.ml node has a table or is spelled with several operations. Any node may become an
    // operation for each operand, as Max and Split do, and each of those holds its name.
    bytes += node.domain == "ai.onnx.ml" ? 10 << 10 : 3 << 10;
    bytes += (std::ssize(node.inputs) + std::ssize(node.outputs)) * (1500 + std::ssize(node.name));
  }
  return bytes / kMiB * kMiB;
}

}  // namespace

absl::Status MemoryBudget::CheckRoom(Device device, int64_t needed) const {
  if (needed <= bytes[device] - held[device]) return absl::OkStatus();
  const bool on_host = device == Device::kCpu;
  return absl::ResourceExhaustedError(
      absl::StrCat(on_host ? "loading it needs about " : "it needs ", needed, " bytes of ",
                   on_host ? "host" : "GPU", " memory, and loaded models hold ", held[device],
                   " of a budget of ", bytes[device], "; see --", on_host ? "host" : "cuda",
                   "-memory-budget-bytes"));
}

void MemoryBudget::Hold(const Plan& plan) {
  for (const Device device : kDevices) held[device] += MemoryOf(plan)[device];
}

void MemoryBudget::Release(const Plan& plan) {
  for (const Device device : kDevices) held[device] -= MemoryOf(plan)[device];
}

// A table's sorted entries are built beside its lists, and then its hash index beside those
// entries.
int64_t EstimatePeakBytes(const Graph& graph) {
  int64_t peak = BytesOfNodes(graph);
  for (const auto& [name, constant] : graph.constants)
    peak += constant.data.size() + TextBytesOf(constant);
  for (const Node& node : graph.nodes) {
    int64_t keys = 0;
    int64_t lists = 0;
    int word_bytes = 4;
    for (const auto& [name, attribute] : node.attributes) {
      const auto* tensor = std::get_if<Literal>(&attribute);
      if (tensor == nullptr) continue;
      // Long strings are copied to an arena, each after a header and with some padding.
      if (const int64_t texts = TextBytesOf(*tensor); texts > 0)
        peak += 2 * texts + 3 * tensor->data.size();
      keys = std::max(keys, tensor->type.rank() == 1 ? tensor->size() : 0);
      lists += tensor->data.size();
      word_bytes = std::max(word_bytes, SizeOf(tensor->type.dtype));
    }
    const bool has_table = node.domain == "ai.onnx.ml" || node.op_type == "Embedding";
    const int64_t entries = has_table ? keys * 2 * word_bytes : 0;
    if (node.op_type == "Embedding") peak += entries;  // Its vectors outlive the building.
    peak += std::max(lists, entries) + entries * 5 / 4;
  }
  return peak;
}

}  // namespace fenc
