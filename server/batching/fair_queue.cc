#include "server/batching/fair_queue.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace fenc {
namespace {

// Roughly how long the request keeps its worker busy.
Cost WorkOf(const Request& request) {
  constexpr int kCoresPerGpu = 50;
  return request.binding->cpu_cost.cpu + request.binding->cpu_cost.cuda / kCoresPerGpu;
}

}  // namespace

void FairQueue::Load::Add(const Request& request, int sign) {
  requests += sign;
  input_bytes += sign * request.input_bytes;
  all_bytes += sign * (request.input_bytes + request.output_bytes);
}

absl::Status FairQueue::CheckRoomFor(const Request& request) const {
  const auto line = std::ranges::find(lines_, request.program, &Line::program);
  const Load own = line == lines_.end() ? Load{} : line->load;
  if (own.requests < limits_.requests - load_.requests &&
      own.input_bytes + request.input_bytes <= limits_.bytes - load_.input_bytes) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("its share of the queue is full, with ", own.requests,
                                             " requests of ", own.input_bytes,
                                             " bytes; retry later"));
}

void FairQueue::Push(std::unique_ptr<Request> request, Clock::time_point due) {
  auto line = std::ranges::find(lines_, request->program, &Line::program);
  if (line == lines_.end()) line = lines_.insert(line, Line{request->program});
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

template <typename Iterator>
Batch FairQueue::TakeBatch(Line& line, Iterator first, Iterator end) {
  Batch batch;
  int64_t bytes = 0;
  Cost work{};
  for (Iterator next = first; next != end; ++next) {
    const Request& request = *next->request;
    const int64_t more = request.input_bytes + request.output_bytes;
    const bool fits =
        bytes + more <= limits_.batch_bytes && work + WorkOf(request) <= limits_.batch_work;
    if (!batch.empty() && !(fits && batch[0]->MergesWith(request))) continue;
    bytes += more;
    work += WorkOf(request);
    batch.push_back(Take(line, *next));
  }
  return batch;
}

Batch FairQueue::Pop(Clock::time_point now) {
  const auto line =
      std::ranges::find_if(lines_, [&](const Line& each) { return DueOf(each) <= now; });
  if (line == lines_.end()) return {};
  std::deque<Waiting>& waiting = line->waiting;
  const int64_t count = std::min(limits_.batch_requests, line->load.requests);
  const bool newest_first = now > waiting.front().request->half_time;
  Batch batch = newest_first ? TakeBatch(*line, waiting.rbegin(), waiting.rbegin() + count)
                             : TakeBatch(*line, waiting.begin(), waiting.begin() + count);
  const auto first = newest_first ? waiting.end() - count : waiting.begin();
  const auto is_taken = [](const Waiting& each) { return each.request == nullptr; };
  waiting.erase(std::remove_if(first, first + count, is_taken), first + count);
  if (waiting.empty()) {
    lines_.erase(line);
  } else {
    lines_.splice(lines_.end(), lines_, line);
  }
  return batch;
}

Batch FairQueue::PopUnwanted() {
  Batch unwanted;
  for (Line& line : lines_) {
    while (!line.waiting.empty() && !line.waiting.front().request->CheckWanted().ok()) {
      unwanted.push_back(Take(line, line.waiting.front()));
      line.waiting.pop_front();
    }
  }
  lines_.remove_if([](const Line& line) { return line.waiting.empty(); });
  return unwanted;
}

}  // namespace fenc
