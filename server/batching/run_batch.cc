#include "server/batching/run_batch.h"

#include <algorithm>
#include <span>

#include "base/checked.h"
#include "base/status.h"
#include "server/batching/offset_joiner.h"

namespace fenc {
namespace {

using Requests = std::span<const std::unique_ptr<Request>>;

// One buffer that is cut into tensors.
class Staging {
 public:
  static constexpr int64_t kAlignment = 256;

  // `gpu` may be null. Without pinned memory, copies go through the stream's own.
  static absl::StatusOr<Staging> For(int64_t bytes, size_t tensors, Backend& cpu, Backend* gpu) {
    bytes += static_cast<int64_t>(tensors) * (gpu != nullptr ? kAlignment : kHostAlignment);
    if (const auto pinned = gpu != nullptr ? gpu->BorrowPinned(bytes) : std::nullopt)
      return Staging(*pinned, Memory::kPinned);
    FENC_ASSIGN_OR_RETURN(const DeviceMemory memory, cpu.Borrow(bytes));
    return Staging(HostBuffer::Adopt(memory, memory.get(), bytes), Memory::kPageable);
  }

  const HostBuffer& buffer() const { return buffer_; }
  Memory memory() const { return memory_; }

  // Returns the next tensor's offset.
  int64_t Cut(int64_t bytes) {
    const int64_t alignment = memory_ == Memory::kPinned ? kAlignment : kHostAlignment;
    return std::exchange(used_, RoundUp(used_ + bytes, alignment));
  }

 private:
  static constexpr int64_t kHostAlignment = 64;

  Staging(HostBuffer buffer, Memory memory) : buffer_(std::move(buffer)), memory_(memory) {}

  HostBuffer buffer_;
  Memory memory_;
  int64_t used_ = 0;
};

class Execution final : public Supervisor {
 public:
  Execution(Requests requests, Executor& executor)
      : requests_(requests),
        first_(*requests.front()),
        executor_(executor),
        gpu_(first_.call().device() == Device::kCuda ? executor.backend(Device::kCuda) : nullptr) {
    for (const auto& request : requests) {
      rows_ += request->rows;
      lengths_.Add(request->lengths);
    }
  }

  // Returns false, with nothing completed, if several requests failed together.
  bool Run() {
    shared_.started = Clock::now();
    if (absl::Status status = Compute(); !status.ok()) shared_.outcome.status = std::move(status);
    if (!shared_.outcome.status.ok() && requests_.size() > 1) return false;
    if (shared_.computed) shared_.batch_rows = rows_;
    for (const auto& request : requests_) {
      Completion completion = shared_;
      if (shared_.outcome.status.ok()) completion.outputs = TakeOutputs(*request);
      request->Complete(std::move(completion));
      shared_.batch_rows.reset();
      std::ranges::fill(shared_.outcome.unknown_keys, 0);
    }
    return true;
  }

  // Merged requests have no work that is endless, and the first holds the memory of all.
  absl::Status CheckWanted() override {
    return requests_.size() > 1 ? absl::OkStatus() : first_.CheckRunning(*shared_.started);
  }
  absl::Status Hold(int64_t total_bytes) override {
    return requests_[0]->HoldWorkingMemory(total_bytes);
  }

 private:
  int64_t Total(int64_t Request::* bytes) const {
    int64_t total = 0;
    for (const auto& request : requests_) total += *request.*bytes;
    return total;
  }

  absl::Status Compute() {
    Backend& cpu = *executor_.backend(Device::kCpu);
    FENC_ASSIGN_OR_RETURN(
        Staging in, Staging::For(Total(&Request::input_bytes), first_.inputs.size(), cpu, gpu_));
    FENC_ASSIGN_OR_RETURN(
        Staging out, Staging::For(Total(&Request::output_bytes), first_.outputs.size(), cpu, gpu_));
    const bool merges = requests_.size() > 1;
    std::optional<Call> relocated;
    if (merges || gpu_ != nullptr) {
      absl::InlinedVector<int64_t, 64> lengths(merges ? plan_.inputs.size() : 0);
      for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = lengths_.Of(plan_.inputs[i]);
      FENC_ASSIGN_OR_RETURN(
          relocated,
          first_.call().Relocated(first_.MemoriesWith(in.memory(), out.memory()), lengths));
      absl::InlinedVector<const Call*, 16> calls;
      for (const auto& request : requests_) calls.push_back(&request->call());
      relocated->TakeFilesOf(calls);
    }
    const Call& call = relocated ? *relocated : first_.call();
    if (merges && !SplitsAsExpected(call.binding())) return Invalid("the requests do not merge");
    const std::vector<const void*> inputs = GatherInputs(in);
    if (merges && !JoinOffsets(inputs)) return Invalid("a request has bad offsets");
    std::vector<void*> outputs;
    results_ = out.buffer();
    for (size_t i = 0; i < first_.outputs.size(); ++i) {
      const std::optional<InPlace>& in_place = first_.outputs[i];
      offsets_.push_back(in_place ? 0 : out.Cut(call.output_bytes(i)));
      outputs.push_back(in_place ? in_place->data : results_.data() + offsets_.back());
    }
    shared_.gathered = Clock::now();
    Job job = call.JobFor(inputs, outputs);
    job.supervisor = this;
    shared_.outcome = executor_.Run(job);
    shared_.computed = Clock::now();
    return absl::OkStatus();
  }

  // The buffers were sized from the requests, so memory's safety must not rest on the planner's
  // proof.
  bool SplitsAsExpected(const Binding& merged) const {
    for (size_t i = 0; i < merged.outputs.size(); ++i) {
      int64_t bytes = 0;
      for (const auto& request : requests_) bytes += request->call().output_bytes(i);
      const Port& port = plan_.outputs[first_.call().signature().outputs[i]];
      if (bytes != merged.output_bytes[i] || !HasRows(merged.outputs[i], lengths_.Of(port)))
        return false;
    }
    return true;
  }

  // Each request's offsets were gathered as they came. False if they cannot be joined.
  bool JoinOffsets(std::span<const void* const> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = plan_.inputs[i];
      if (!port.hints.has_last_offset) continue;
      OffsetJoiner joiner(plan_.TypeOf(port).dtype, *port.hints.has_last_offset,
                          const_cast<void*>(inputs[i]));
      for (const auto& request : requests_) {
        if (!joiner.Add(request->rows, request->lengths.ItemsOf(static_cast<int>(i)))) return false;
      }
    }
    return true;
  }

  // Null unless the steps can read the input where it lies.
  const void* PlaceOf(size_t input) const {
    const auto& given = first_.inputs[input];
    if (given.in_place) return given.in_place->data;
    if (requests_.size() > 1 || gpu_ != nullptr || given.pieces.size() != 1) return nullptr;
    const char* data = given.pieces[0].data();
    return reinterpret_cast<uintptr_t>(data) % alignof(Word) == 0 ? data : nullptr;
  }

  std::vector<const void*> GatherInputs(Staging& staging) const {
    std::vector<const void*> inputs(first_.inputs.size());
    int64_t to_copy = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = PlaceOf(i);
      if (inputs[i] != nullptr) continue;
      int64_t bytes = 0;
      for (const auto& request : requests_) bytes += SizeOf(request->inputs[i].pieces);
      inputs[i] = staging.buffer().data() + staging.Cut(bytes);
      to_copy += bytes;
    }
    const auto gather = [&](Share share) {
      const auto [begin, end] = share.Of(std::ssize(inputs));
      for (int64_t i = begin; i < end; ++i) {
        if (PlaceOf(i) != nullptr) continue;
        auto* next = static_cast<std::byte*>(const_cast<void*>(inputs[i]));
        for (const auto& request : requests_) {
          Gather(request->inputs[i].pieces, next);
          next += SizeOf(request->inputs[i].pieces);
        }
      }
    };
    // Memory, not cores, limits a copy, so a few threads are enough.
    constexpr int kCopyingThreads = 2;
    const int shares = SharesFor(CostOfCopying(to_copy) / 2, kCopyingThreads);
    executor_.backend(Device::kCpu)
        ->RunShares(std::clamp(static_cast<int>(inputs.size()), 1, shares), gather);
    return inputs;
  }

  std::vector<HostBuffer> TakeOutputs(const Request& request) {
    std::vector<HostBuffer> outputs(offsets_.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (request.outputs[i]) continue;
      outputs[i] = results_.Part(offsets_[i], request.call().output_bytes(i));
      offsets_[i] += outputs[i].size();
    }
    return outputs;
  }

  const Requests requests_;
  const Request& first_;
  const Plan& plan_ = first_.call().program().plan();
  Executor& executor_;
  Backend* const gpu_;
  int64_t rows_ = 0;
  FirstAxes lengths_;
  Completion shared_;
  HostBuffer results_;
  std::vector<int64_t> offsets_;  // In the results, of each output's first row that is not taken.
};

}  // namespace

void RunBatch(Batch batch, Executor& executor) {
  std::erase_if(batch, [](const std::unique_ptr<Request>& request) {
    const absl::Status wanted = request->CheckWanted();
    if (!wanted.ok()) request->Complete({.outcome = {wanted}, .started = Clock::now()});
    return !wanted.ok();
  });
  if (batch.empty() || Execution(batch, executor).Run()) return;
  for (const std::unique_ptr<Request>& request : batch) Execution({&request, 1}, executor).Run();
}

}  // namespace fenc
