// Requests to a model of one table, for the tests of queues and batches.
#pragma once

#include <future>
#include <memory>
#include <vector>

#include "server/batching/scheduler.h"
#include "tests/support/graph_builder.h"

namespace fenc {

using Keys = std::vector<int64_t>;

struct Answer {
  Completion completion;
  Keys values;
  bool used_gpu = false;
  std::thread::id thread;
};

// Maps each key from 0 to 99 to itself plus `offset`. An unknown key fails its request.
inline Routes TableRoutes(int64_t offset, const Backends& backends, PlanOptions options = {}) {
  Keys keys(100);
  Keys values(100);
  for (int i = 0; i < 100; ++i) std::tie(keys[i], values[i]) = std::pair{i, i + offset};
  GraphBuilder graph;
  const std::string output =
      graph.Add("LabelEncoder", {graph.Input({DataType::kInt64, {kFreeDim, kFreeDim}})},
                {{"keys_int64s", Ints(keys)}, {"values_int64s", Ints(values)}});
  options.tables.unknown_fails = true;
  PlannedModel planned = graph.Plan({output}, options).value();
  Routes routes;
  if (planned.on_cpu != nullptr)
    routes.on_cpu = Program::Create(std::move(*planned.on_cpu), backends).value();
  routes.main = Program::Create(std::move(planned), backends).value();
  return routes;
}

class KeysRequest final : public Request {
 public:
  explicit KeysRequest(Keys keys, int64_t width = 1) : keys_(std::move(keys)) {
    signature = {{{std::ssize(keys_) / width, width}}, {0}};
    // Cut in the middle of a key, as gRPC may.
    const std::string_view bytes(reinterpret_cast<const char*>(keys_.data()),
                                 keys_.size() * sizeof(int64_t));
    const size_t cut = std::min<size_t>(bytes.size(), 3);
    inputs = {{{bytes.substr(0, cut), bytes.substr(cut)}}};
    outputs.resize(1);
  }

  std::future<Answer> answer() { return answer_.get_future(); }

  absl::Status CheckWanted() const override { return wanted; }

  void Complete(Completion completion) override {
    const HostBuffer output = completion.outputs.empty() ? HostBuffer{} : completion.outputs[0];
    const std::span values(output.data<int64_t>(), output.size() / sizeof(int64_t));
    answer_.set_value({std::move(completion),
                       {values.begin(), values.end()},
                       binding->uses_gpu(),
                       std::this_thread::get_id()});
  }

  absl::Status wanted;

 private:
  const Keys keys_;
  std::promise<Answer> answer_;
};

}  // namespace fenc
