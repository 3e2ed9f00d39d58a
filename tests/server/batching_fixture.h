// Requests to a model of one table, for the tests of queues and batches.
#pragma once

#include <future>
#include <memory>
#include <vector>

#include "engine/call_builder.h"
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
inline Model TableModel(int64_t offset, const Backends& backends, PlanOptions options = {},
                        std::optional<int64_t> gpu_min_bytes = {}) {
  Keys keys(100);
  Keys values(100);
  for (int i = 0; i < 100; ++i) std::tie(keys[i], values[i]) = std::pair{i, i + offset};
  GraphBuilder graph;
  const std::string output =
      graph.Add("LabelEncoder", {graph.Input({DataType::kInt64, {kFreeDim, kFreeDim}})},
                {{"keys_int64s", Ints(keys)}, {"values_int64s", Ints(values)}});
  options.tables.unknown_fails = true;
  return graph.Load({output}, backends, options, gpu_min_bytes).value();
}

class KeysRequest final : public Request {
 public:
  KeysRequest(const Model& model, Keys keys, int64_t width = 1) : keys_(std::move(keys)) {
    // Cut in the middle of a key, as gRPC may.
    const std::string_view bytes(reinterpret_cast<const char*>(keys_.data()),
                                 keys_.size() * sizeof(int64_t));
    const size_t cut = std::min<size_t>(bytes.size(), 3);
    inputs = {{{bytes.substr(0, cut), bytes.substr(cut)}}};
    outputs.resize(1);
    CallBuilder builder(model);
    builder
        .AddInput(model.inputs()[0].name, DataType::kInt64, Shape{std::ssize(keys_) / width, width})
        .value();
    SetCall(std::move(builder).Finish(INT64_MAX).value());
  }

  std::future<Answer> answer() { return answer_.get_future(); }

  absl::Status CheckWanted() const override { return wanted; }

  void Complete(Completion completion) override {
    const HostBuffer output = completion.outputs.empty() ? HostBuffer{} : completion.outputs[0];
    const std::span values(output.data<int64_t>(), output.size() / sizeof(int64_t));
    answer_.set_value({std::move(completion),
                       {values.begin(), values.end()},
                       call().device() == Device::kCuda,
                       std::this_thread::get_id()});
  }

  absl::Status wanted;

 private:
  const Keys keys_;
  std::promise<Answer> answer_;
};

}  // namespace fenc
