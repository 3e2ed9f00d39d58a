// The requests of a benchmark, and the shared memory that they name.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "client/bench/dataset.h"
#include "client/client.h"

namespace fenc::client {

// A call is the inputs of one request with the outputs of one slot. A slot has one call in flight
// at a time, so no two calls write the same memory.
class Workload {
 public:
  Workload(Client client, std::string model, Dataset data);
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  // Unregisters and unlinks its regions.
  ~Workload();

  // Moves the tensors out of the messages. Runs the model once, to learn the sizes of its outputs.
  absl::Status UseSharedMemory(size_t slots);

  // Makes the first call, and reads its reply in full.
  absl::Status Check() const;

  size_t request_count() const { return data_.request_count(); }
  // Asks for no particular output.
  absl::StatusOr<InferRequest> Request(size_t index) const;
  std::vector<RequestedOutput> Outputs(size_t slot) const;

 private:
  absl::Status ShareInputs();
  absl::Status ShareOutputs(size_t slots);
  absl::Status AddRegion(size_t size);

  Client client_;
  std::string model_;
  Dataset data_;
  std::vector<SystemMemory> regions_;
  std::vector<std::vector<SharedTensor>> shared_inputs_;  // By request.
  std::vector<RequestedOutput> first_slot_;
  size_t slot_bytes_ = 0;
};

}  // namespace fenc::client
