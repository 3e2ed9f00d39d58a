#include "server/batching/fair_queue.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace fenc {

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

Batch FairQueue::Pop(Clock::time_point now) {
  const auto line =
      std::ranges::find_if(lines_, [&](const Line& each) { return DueOf(each) <= now; });
  if (line == lines_.end()) return {};
  Batch batch = TakeBatch(*line);
  if (line->waiting.empty()) {
    lines_.erase(line);
  } else {
    lines_.splice(lines_.end(), lines_, line);
  }
  return batch;
}

Batch FairQueue::TakeBatch(Line& line) {
  Batch batch;
  int64_t bytes = 0;
  const auto end = line.waiting.begin() + std::min(limits_.batch_requests, line.load.requests);
  for (auto next = line.waiting.begin(); next != end; ++next) {
    const Request& request = *next->request;
    const int64_t more = request.input_bytes + request.output_bytes;
    if (!batch.empty() && (bytes + more > limits_.batch_bytes || !batch[0]->MergesWith(request)))
      continue;
    bytes += more;
    line.load.Add(request, -1);
    load_.Add(request, -1);
    batch.push_back(std::move(next->request));
  }
  const auto is_taken = [](const Waiting& each) { return each.request == nullptr; };
  line.waiting.erase(std::remove_if(line.waiting.begin(), end, is_taken), end);
  return batch;
}

}  // namespace fenc
