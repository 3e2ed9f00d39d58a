// Decodes each of a call's image files, runs a small plan of its own on each, and stacks the
// results.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "engine/codecs/image_file.h"
#include "engine/plan/binding.h"

namespace fenc {

// Operand 0 is the files. The rest are parameters, and are the body's inputs after the image.
//
// The body is bound for each size of image, and those bindings are kept here. So the model's own
// binding depends only on the shape of the results, and calls with any sizes share it.
class ImageMap final : public Operation {
 public:
  // The body has been through every pass but Place.
  ImageMap(Plan body, Stacking stacking, Device device = Device::kCpu);

  const Plan& body() const { return body_; }
  int channels() const { return static_cast<int>(body_.TypeOf(body_.inputs[0]).shape[2]); }
  bool takes_one_file() const { return stacking_ == Stacking::kOneFile; }
  bool reads_pixels() const { return reads_pixels_; }
  // Whether the result is arithmetic on the image's size, and so is known once the body is bound.
  bool is_from_sizes() const { return body_.values[body_.outputs[0].value].is_parameter; }

  OperationPtr PlacedOn(Device device) const;

  // `inputs` are the operation's. The first gives nothing unless the binding is at hand.
  std::shared_ptr<const Binding> FindBinding(ImageSize size, const Operands& inputs) const;
  absl::StatusOr<std::shared_ptr<const Binding>> BindImage(ImageSize size,
                                                           const Operands& inputs) const;

  // Such as "the file at position 3".
  std::string NameFile(int64_t position) const;

  // For one whose result decides a shape.
  absl::StatusOr<HostBuffer> Evaluate(const Operands& inputs, const TensorType& output) const;

  Traits traits() const override {
    return {.kind = reads_pixels_ ? "decode" : "sizes", .image_map = this};
  }
  bool IsParameter(size_t operand) const override { return operand > 0; }
  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return Infer(inputs);
  }
  bool KeepsRows(const Operands& inputs) const override { return inputs.size() == 1; }
  // The binder makes an action of it, and no step.
  Lowering Lower(const Operands& /*inputs*/, const Types& /*outputs*/) const override { return {}; }

 private:
  using Key = std::pair<ImageSize, std::string>;
  using Bindings = absl::flat_hash_map<Key, std::shared_ptr<const Binding>>;

  static Key KeyOf(ImageSize size, const Operands& inputs);
  void Keep(Key key, const std::shared_ptr<const Binding>& binding) const;

  const Plan body_;
  const Stacking stacking_;
  const Device device_;
  const bool reads_pixels_;

  // When the recent ones pass a limit they become the older ones, whose own are dropped.
  mutable std::mutex mutex_;
  mutable Bindings recent_;
  mutable Bindings older_;
  mutable int64_t recent_bytes_ = 0;
};

// Whether a body's output depends on its image's pixels, and not only on its size.
bool ReadsPixels(const Plan& body);

// One file of a call, and what is to be done with it.
struct BoundImage {
  ImageFile file;
  std::shared_ptr<const Binding> body;
};

// All that a call's files decide, beyond its binding.
struct ImageWork {
  // For calls that run as one.
  void Append(const ImageWork& other);

  std::vector<std::vector<BoundImage>> images;  // For each of the plan's image maps.
  int64_t file_bytes = 0;
  int64_t host_bytes = 0;  // Held while they are decoded.
  PerDevice<Cost> cpu_cost;
};

bool SuitsGpuDecoder(const ImageFile& file);

// Whether a GPU's decoder is to be given the file, if there is one.
bool GpuMayDecode(const Plan& plan, const PlanNode& node, const ImageFile& file);

// The launch that is all of a body's binding, if that only resamples the image. Otherwise null.
const Launch* SoleResampling(const Binding& body);

}  // namespace fenc
