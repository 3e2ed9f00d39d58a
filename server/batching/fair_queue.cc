#include "server/batching/fair_queue.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace fenc {
namespace {

// A batch may take this many times as long as the last few did.
constexpr int kSafetyFactor = 2;

Cost WorkOf(const Request& request) { return CostToWorker(request.call().cpu_cost()); }

// Image files are held too, although they are not staged as tensors are.
int64_t HeldBytes(const Request& request) {
  const Call& call = request.call();
  return request.input_bytes + call.input_bytes() - call.binding().input_bytes;
}

}  // namespace

void FairQueue::Load::Add(const Request& request, int sign) {
  requests += sign;
  input_bytes += sign * HeldBytes(request);
  all_bytes += sign * (request.input_bytes + request.output_bytes);
}

absl::Status FairQueue::CheckRoomFor(const Request& request) const {
  const auto line = std::ranges::find(lines_, &request.call().program(), &Line::program);
  const Load own = line == lines_.end() ? Load{} : line->load;
  if (own.requests < limits_.requests - load_.requests &&
      own.input_bytes + HeldBytes(request) <= limits_.bytes - load_.input_bytes) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("its share of the queue is full, with ", own.requests,
                                             " requests of ", own.input_bytes,
                                             " bytes; retry later"));
}

void FairQueue::Push(std::unique_ptr<Request> request, Clock::time_point due) {
  auto line = std::ranges::find(lines_, &request->call().program(), &Line::program);
  if (line == lines_.end()) line = lines_.insert(line, Line{&request->call().program()});
  line->load.Add(*request, 1);
  load_.Add(*request, 1);
  line->waiting.push_back({std::move(request), due});
}

Clock::time_point FairQueue::DueOf(const Line& line) const {
  if (line.load.requests >= limits_.batch_requests || line.load.all_bytes >= limits_.batch_bytes)
    return Clock::time_point::min();
  return std::ranges::min_element(line.waiting, {}, &Waiting::due)->due;
}

std::optional<Clock::time_point> FairQueue::NextDue() const {
  if (lines_.empty()) return std::nullopt;
  Clock::time_point next = Clock::time_point::max();
  for (const Line& line : lines_) next = std::min(next, DueOf(line));
  return next;
}

std::unique_ptr<Request> FairQueue::Take(Line& line, Waiting& waiting) {
  line.load.Add(*waiting.request, -1);
  load_.Add(*waiting.request, -1);
  return std::move(waiting.request);
}

Batch FairQueue::TakeBatch(Line& line, int64_t first) {
  Batch batch;
  int64_t bytes = 0;
  Cost work{};
  const auto begin = line.waiting.begin() + first;
  const auto end = begin + std::min(limits_.batch_requests, line.load.requests - first);
  for (auto next = begin; next != end; ++next) {
    const Request& request = *next->request;
    const int64_t more = request.input_bytes + request.output_bytes;
    const bool fits =
        bytes + more <= limits_.batch_bytes && work + WorkOf(request) <= limits_.batch_work;
    if (!batch.empty() && !(fits && batch[0]->MergesWith(request))) continue;
    bytes += more;
    work += WorkOf(request);
    batch.push_back(Take(line, *next));
  }
  const auto is_taken = [](const Waiting& each) { return each.request == nullptr; };
  line.waiting.erase(std::remove_if(begin, end, is_taken), end);
  return batch;
}

Batch FairQueue::Pop(Clock::time_point now) {
  const auto line =
      std::ranges::find_if(lines_, [&](const Line& each) { return DueOf(each) <= now; });
  if (line == lines_.end()) return {};
  const auto in_time =
      std::find_if(line->waiting.begin(), line->waiting.end() - 1, [&](auto& each) {
        return each.request->ready_by - kSafetyFactor * line->batch_time >= now ||
               each.request->ready_by == Clock::time_point::max();
      });
  Batch batch = TakeBatch(*line, in_time - line->waiting.begin());
  if (line->waiting.empty()) {
    lines_.erase(line);
  } else {
    lines_.splice(lines_.end(), lines_, line);
  }
  return batch;
}

void FairQueue::NoteBatchTime(const Program* program, Clock::duration took) {
  const auto line = std::ranges::find(lines_, program, &Line::program);
  if (line == lines_.end()) return;
  const Clock::duration before = line->batch_time;
  line->batch_time = before == Clock::duration{} ? took : (3 * before + took) / 4;
}

Batch FairQueue::Shed(Clock::time_point now) {
  Batch shed;
  for (Line& line : lines_) {
    const bool newest_has_time = now < line.waiting.back().request->ready_by;
    while (!line.waiting.empty()) {
      const Request& oldest = *line.waiting.front().request;
      if (oldest.CheckWanted().ok() && !(newest_has_time && now > oldest.ready_by)) break;
      shed.push_back(Take(line, line.waiting.front()));
      line.waiting.pop_front();
    }
  }
  lines_.remove_if([](const Line& line) { return line.waiting.empty(); });
  return shed;
}

}  // namespace fenc
