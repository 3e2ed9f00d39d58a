#include "engine/runtime/gpu_texts.h"

#include <algorithm>

#include "base/checked.h"
#include "base/status.h"
#include "base/text_offsets.h"
#include "engine/plan/scratch.h"
#include "engine/runtime/executor.h"
#include "engine/runtime/host_pool.h"

namespace fenc {
namespace {

// The GPU reads text in whole words.
constexpr int64_t kAlignment = 8;

int64_t OffsetBytes(int64_t count) { return (count + 1) * int64_t{sizeof(uint32_t)}; }

}  // namespace

absl::StatusOr<GpuTexts::Part> GpuTexts::PartFor(const Job& job, size_t number) {
  const auto& [source, count] = job.binding->gpu_texts[number];
  const bool is_input = source.space == Location::Space::kInput;
  Part part{.count = count, .is_there = source.device == Device::kCuda};
  if (is_input && !job.offset_texts.empty() && job.offset_texts[source.at].offsets != nullptr) {
    part.tensor = job.offset_texts[source.at];
    return part;
  }
  const void* pointers = is_input
                             ? job.inputs[source.at]
                             : job.program->constant(static_cast<ValueId>(source.at), Device::kCpu);
  const std::span texts(static_cast<const Text*>(pointers), count);
  const int64_t bytes = BytesAsOffsets(texts);
  if (bytes > UINT32_MAX) {
    return absl::ResourceExhaustedError(
        "an input has over 4 GiB of text, which the GPU cannot take; send smaller batches");
  }
  FENC_ASSIGN_OR_RETURN(part.packed, BorrowHostMemory(bytes));
  ToOffsets(texts, part.packed.data<char>());
  part.tensor = {.offsets = part.packed.data<uint32_t>(),
                 .bytes = part.packed.data<char>() + OffsetBytes(count),
                 .size = static_cast<uint32_t>(bytes - OffsetBytes(count))};
  return part;
}

absl::StatusOr<GpuTexts> GpuTexts::Of(const Job& job, Backend& cpu) {
  const int64_t count = std::ssize(job.binding->gpu_texts);
  std::vector<absl::StatusOr<Part>> parts(count);
  const bool packs = !job.on_one_thread && job.offset_texts.empty();
  const int shares = packs ? SharesFor(CostOfPacking(*job.binding), cpu.cores()) : 1;
  cpu.RunShares(static_cast<int>(std::min<int64_t>(shares, count)), [&](Share share) {
    const auto [begin, end] = share.Of(count);
    for (int64_t i = begin; i < end; ++i) parts[i] = PartFor(job, i);
  });
  GpuTexts texts;
  texts.bytes_ = count * int64_t{sizeof(TextTensor)};
  for (absl::StatusOr<Part>& part : parts) {
    FENC_RETURN_IF_ERROR(part.status());
    if (!part->is_there) {
      texts.bytes_ +=
          RoundUp(OffsetBytes(part->count), kAlignment) + RoundUp(part->tensor.size, kAlignment);
    }
    texts.parts_.push_back(*std::move(part));
  }
  texts.bytes_ = RoundUp(texts.bytes_, kScratchAlignment);
  return texts;
}

void GpuTexts::Send(Stream& gpu, std::byte* memory, StepStatus* status) const {
  static_assert(sizeof(TextTensor) % kAlignment == 0);
  std::vector<TextTensor> tensors(parts_.size());
  std::vector<std::string_view> pieces;
  std::byte* next = memory;
  const auto add = [&](const void* from, int64_t bytes) {
    static constexpr char kPadding[kAlignment] = {};
    pieces.emplace_back(static_cast<const char*>(from), bytes);
    pieces.emplace_back(kPadding, RoundUp(bytes, kAlignment) - bytes);
    return std::exchange(next, next + RoundUp(bytes, kAlignment));
  };
  add(tensors.data(), static_cast<int64_t>(std::span(tensors).size_bytes()));
  for (size_t i = 0; i < parts_.size(); ++i) {
    TextTensor& tensor = tensors[i] = parts_[i].tensor;
    tensor.status = status;
    tensor.number = static_cast<int>(i);
    if (parts_[i].is_there) continue;
    tensor.offsets =
        reinterpret_cast<const uint32_t*>(add(tensor.offsets, OffsetBytes(parts_[i].count)));
    tensor.bytes = reinterpret_cast<const char*>(add(tensor.bytes, tensor.size));
  }
  gpu.JoinFromHost(memory, pieces);
}

absl::StatusOr<std::string> FetchText(Backend& gpu, const void* tensor, int64_t position) {
  TextTensor copy;
  uint32_t offsets[2] = {};
  FENC_RETURN_IF_ERROR(gpu.Copy(&copy, tensor, sizeof(copy)));
  FENC_RETURN_IF_ERROR(gpu.Copy(offsets, copy.offsets + position, sizeof(offsets)));
  StepStatus ignored;
  copy.offsets = offsets;
  copy.status = &ignored;
  const TextRef found = copy[0];
  std::string text(found.size, '\0');
  FENC_RETURN_IF_ERROR(gpu.Copy(text.data(), found.data, found.size));
  return text;
}

}  // namespace fenc
