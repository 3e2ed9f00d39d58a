#include "server/serving/request_reader.h"

#include <algorithm>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "base/text_offsets.h"
#include "engine/runtime/host_pool.h"
#include "engine/runtime/runtime.h"

namespace fenc {
namespace {

std::string_view BytesOf(const HostBuffer& buffer) {
  return {buffer.data<char>(), static_cast<size_t>(buffer.size())};
}

bool IsText(const CallInput& input) { return input.type.dtype == DataType::kBytes; }

}  // namespace

absl::Status Decoded::SetQueueTimeout(int64_t microseconds) {
  if (microseconds < 0)
    return Invalid("the timeout parameter must be an int64 number of microseconds, 0 or more");
  // Clients spell "none" as 0 or as the largest number, which would overflow the clock.
  const std::chrono::microseconds given(microseconds);
  if (given.count() > 0 && given < std::chrono::years(1)) queue_timeout = given;
  return absl::OkStatus();
}

RequestReader::RequestReader(const ServedModel& model, const ReadOptions& options, Request& request,
                             Decoded& decoded)
    : model_(model),
      options_(options),
      request_(request),
      decoded_(decoded),
      builder_(model.model) {
  request_.inputs.resize(model.model.inputs().size());
}

absl::Status RequestReader::AddOutput(std::string_view name, std::optional<SharedRange> range) {
  FENC_ASSIGN_OR_RETURN(const DataType type, builder_.AddOutput(name));
  if (range && AnOutputOverlaps(*range))
    return Invalid("output ", Quote(name), " overlaps another in shared memory");
  const bool is_sized = !model_.plan().has_late_outputs;
  request_.outputs.push_back(range && is_sized ? range->InPlaceFor(type) : std::nullopt);
  decoded_.shared_outputs.push_back(std::move(range));
  return absl::OkStatus();
}

absl::StatusOr<CallInput> RequestReader::AddInput(std::string_view name, std::string_view datatype,
                                                  std::span<const int64_t> shape) {
  const std::optional<DataType> dtype = DataTypeNamed(datatype);
  absl::StatusOr<CallInput> input =
      dtype ? builder_.AddInput(name, *dtype, shape)
            : Invalid("input ", Quote(name), ": there is no datatype ", Quote(datatype));
  request_.inputs.resize(builder_.input_count());
  if (input.ok()) return input;
  return Invalid(input.status().message(), "; see fenc describe ", Quote(model_.name));
}

absl::Status RequestReader::SetRaw(const CallInput& input, const Pieces& bytes, bool as_offsets) {
  const int64_t size = SizeOf(bytes);
  if (!IsText(input)) FENC_RETURN_IF_ERROR(input.CheckBytes(size));
  FENC_RETURN_IF_ERROR(Count(size));
  return KeepRaw(input, bytes, size, as_offsets);
}

absl::Status RequestReader::SetShared(const CallInput& input, const SharedRange& range,
                                      bool as_offsets) {
  if (!IsText(input)) FENC_RETURN_IF_ERROR(input.CheckBytes(range.size()));
  decoded_.shared_inputs.push_back(range);
  std::optional<InPlace>& in_place = request_.inputs[input.position].in_place;
  if (!input.is_parameter && !input.holds_files && !AnOutputOverlaps(range))
    in_place = range.InPlaceFor(input.type.dtype);
  if (in_place) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(Annotate(Count(range.size()), "it cannot be read in place"));
  FENC_RETURN_IF_ERROR(Reserve(range.size()));
  FENC_ASSIGN_OR_RETURN(const HostBuffer copy, range.Read());
  return KeepRaw(input, {BytesOf(decoded_.buffers.emplace_back(copy))}, 0, as_offsets);
}

absl::Status RequestReader::SetElements(const CallInput& input, const void* elements) {
  FENC_RETURN_IF_ERROR(Count(input.bytes));
  Keep(input, {{static_cast<const char*>(elements), static_cast<size_t>(input.bytes)}});
  return absl::OkStatus();
}

absl::Status RequestReader::Finish(int64_t max_bytes) {
  FENC_RETURN_IF_ERROR(IndexRawTexts());
  FENC_RETURN_IF_ERROR(SetFiles());
  request_.outputs.resize(builder_.output_count());
  decoded_.shared_outputs.resize(builder_.output_count());
  bool uses_regions = !decoded_.shared_inputs.empty();
  for (const std::optional<SharedRange>& range : decoded_.shared_outputs) {
    max_bytes += range ? range->size() : 0;
    uses_regions |= range.has_value();
  }
  if (uses_regions)
    builder_.SetMemories(request_.MemoriesWith(Memory::kPageable, Memory::kPageable));
  FENC_ASSIGN_OR_RETURN(Call made, std::move(builder_).Finish(max_bytes));
  request_.SetCall(std::move(made));

  const Call& call = request_.call();
  for (size_t i = 0; i < call.output_count(); ++i) {
    const std::optional<SharedRange>& range = decoded_.shared_outputs[i];
    if (!range || call.output_type(i).dtype == DataType::kBytes) continue;
    if (const absl::Status room = range->CheckRoomFor(call.output_bytes(i)); !room.ok())
      return Annotate(room, "output ", Quote(call.output_name(i)));
  }
  return absl::OkStatus();
}

absl::Status RequestReader::SetFiles() {
  builder_.SetPixelLimit({options_.max_request_pixels, "--max-request-pixels"});
  for (const CallInput& input : file_inputs_) {
    Pieces& pieces = request_.inputs[input.position].pieces;
    if (pieces.size() != 1) {
      FENC_RETURN_IF_ERROR(Reserve(input.bytes));
      FENC_ASSIGN_OR_RETURN(const HostBuffer whole, BorrowHostMemory(input.bytes));
      Gather(pieces, whole.data());
      pieces = {BytesOf(decoded_.buffers.emplace_back(whole))};
    }
    builder_.SetFiles(input, pieces[0].data());
  }
  return absl::OkStatus();
}

void RequestReader::Keep(const CallInput& input, Pieces elements) {
  if (input.holds_files) file_inputs_.push_back(input);
  if (input.is_parameter) {
    std::string whole(input.bytes, '\0');
    Gather(elements, whole.data());
    builder_.SetParameter(input, std::move(whole));
  }
  request_.inputs[input.position].pieces = std::move(elements);
}

absl::Status RequestReader::KeepRaw(const CallInput& input, const Pieces& bytes,
                                    int64_t bytes_to_join, bool as_offsets) {
  if (!IsText(input)) {
    Keep(input, bytes);
    return absl::OkStatus();
  }
  const int64_t size = SizeOf(bytes);
  // A pointer to each string, of which there cannot be more than fit, and the pieces joined.
  const int64_t pointer_bytes = std::min(input.bytes, 2 * size);
  if (as_offsets && pointer_bytes < input.bytes)
    return Invalid("its ", size, " bytes cannot hold the offsets of ", ToString(input.type));
  const int64_t heap_bytes = as_offsets ? size : 0;
  FENC_RETURN_IF_ERROR(Reserve(pointer_bytes + bytes_to_join + heap_bytes));
  const auto borrow = [&](int64_t wanted, HostBuffer& buffer) {
    FENC_ASSIGN_OR_RETURN(buffer, BorrowHostMemory(wanted));
    decoded_.buffers.push_back(buffer);
    return absl::OkStatus();
  };
  RawText& text = raw_texts_.emplace_back(RawText{input, bytes});
  if (bytes.size() > 1) FENC_RETURN_IF_ERROR(borrow(size, text.joined));
  if (as_offsets) FENC_RETURN_IF_ERROR(borrow(heap_bytes, text.heap.emplace()));
  FENC_RETURN_IF_ERROR(borrow(pointer_bytes, text.texts));
  Keep(input, {BytesOf(text.texts)});
  return absl::OkStatus();
}

absl::Status RequestReader::RawText::Index() const {
  if (pieces.size() > 1) Gather(pieces, joined.data());
  const std::string_view raw = pieces.size() == 1 ? pieces[0] : BytesOf(joined);
  if (!heap) return IndexTexts(raw, input.type, texts.data<Text>());
  return FromOffsets(raw, {texts.data<Text>(), static_cast<size_t>(Product(input.type.shape))},
                     heap->data<char>());
}

absl::Status RequestReader::IndexRawTexts() {
  if (raw_texts_.empty()) return absl::OkStatus();
  const Runtime& runtime = model_.model.runtime();
  absl::InlinedVector<absl::Status, 32> statuses(raw_texts_.size());
  const int shares = SharesFor(CostOfCopying(decoded_.bytes), runtime.cores());
  runtime.backends().cpu->RunShares(std::min<int>(shares, static_cast<int>(raw_texts_.size())),
                                    [&](Share share) {
                                      const auto [begin, end] = share.Of(std::ssize(raw_texts_));
                                      for (int64_t i = begin; i < end; ++i)
                                        statuses[i] = raw_texts_[i].Index();
                                    });
  for (size_t i = 0; i < statuses.size(); ++i) {
    if (!statuses[i].ok()) {
      return Annotate(statuses[i], "input ", Quote(raw_texts_[i].input.name));
    }
  }
  return absl::OkStatus();
}

bool RequestReader::AnOutputOverlaps(const SharedRange& range) const {
  return std::ranges::any_of(decoded_.shared_outputs,
                             [&](const auto& output) { return output && output->Overlaps(range); });
}

absl::Status RequestReader::Reserve(int64_t bytes) const {
  constexpr int64_t kLarge = 256 << 10;
  return bytes < kLarge ? absl::OkStatus() : options_.reserve(bytes);
}

absl::Status RequestReader::Count(int64_t bytes) {
  decoded_.bytes += bytes;
  if (decoded_.bytes <= options_.max_request_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("with it the inputs have ", decoded_.bytes,
                                                   " bytes; --max-request-bytes is ",
                                                   options_.max_request_bytes));
}

}  // namespace fenc
