// A model that rows can be run through, wherever it is. LocalModel has one in this process, and the
// client's PinnedModel one on a server.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/share.h"
#include "base/tensor.h"
#include "frames/schema.h"

namespace fenc {
class TextDictionary;
}

namespace fenc::frames {

// Safe for any number of threads.
class RowModel {
 public:
  struct Block {
    std::span<const TensorView> inputs;   // In host memory.
    std::span<const PortSchema> outputs;  // Those wanted.
    std::span<const TextDictionary* const> dictionaries;
    bool is_one_of_many = false;  // Others are running beside it.
  };

  virtual ~RowModel() = default;

  virtual const Schema& schema() const = 0;

  // Gives the outputs in the order that they are wanted.
  virtual absl::StatusOr<std::vector<Tensor>> Run(const Block& block) const = 0;

  // Whether text is best given with TensorView::offsets.
  virtual bool takes_offsets() const { return false; }

  // How many blocks are worth running at once, and how many input and output cells suit one.
  virtual int threads() const = 0;
  virtual int64_t block_cells() const = 0;
  // Runs `work` on up to that many threads, and waits for it.
  virtual void RunShares(int count, absl::FunctionRef<void(Share)> work) const = 0;
};

}  // namespace fenc::frames
