// Calls a model on a server, and makes sure that the one which was described gives every answer.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "base/thread_pool.h"
#include "client/client.h"
#include "frames/row_model.h"

namespace fenc::client {

// What a server said of a model, at one time.
struct Described {
  static absl::StatusOr<std::shared_ptr<const Described>> Ask(const Client& client,
                                                              const ModelId& model,
                                                              const CallOptions& call = {});

  std::optional<std::string> Property(const std::string& name) const;

  ModelDescription description;
  frames::Schema schema;
};

absl::StatusOr<frames::Schema> SchemaOf(const ModelDescription& description);

class PinnedModel final : public frames::RowModel {
 public:
  struct Options {
    ThreadPool* threads = nullptr;  // For calls side by side. It must outlive the model.
    // How often to send a call whose reply came from other files, in the hope of another replica.
    int tries = 1;
    // For all its calls together, in place of the client's timeout.
    std::optional<absl::Time> deadline;
    bool across_updates = false;  // Each call may see another update of the tables.
  };

  // If `model` has no version, the first reply decides it.
  PinnedModel(Client client, ModelId model, std::shared_ptr<const Described> described,
              const Options& options);

  static absl::StatusOr<std::unique_ptr<PinnedModel>> Open(const Client& client, ModelId model,
                                                           bool across_updates = false);

  const ModelDescription& description() const { return described_->description; }

  // Sets the request's model. ABORTED if that version is gone, if its files have been replaced or
  // its tables updated, or if the call went to a replica that differs in those.
  absl::StatusOr<InferResult> Infer(InferRequest& request) const;

  const frames::Schema& schema() const override { return described_->schema; }
  absl::StatusOr<std::vector<Tensor>> Run(const Block& block) const override;
  bool takes_offsets() const override;
  int threads() const override {
    return options_.threads != nullptr ? options_.threads->helpers() + 1 : 1;
  }
  // About a megabyte each way: far below a server's limits, and large enough to fill a connection.
  int64_t block_cells() const override { return 1 << 18; }
  void RunShares(int count, absl::FunctionRef<void(Share)> work) const override;

 private:
  const Client client_;
  const std::shared_ptr<const Described> described_;
  const Options options_;
  mutable std::mutex mutex_;
  mutable ModelId id_;
  // From the description, or else the first reply.
  mutable std::optional<std::string> fingerprint_;
  mutable std::optional<int64_t> update_;  // From the first reply.
};

}  // namespace fenc::client
