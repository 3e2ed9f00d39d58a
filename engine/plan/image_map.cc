#include "engine/plan/image_map.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "base/status.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/passes.h"
#include "kernels/core/jpeg_scan.h"

namespace fenc {
namespace {

// About a thousand sizes of image, for a usual body.
constexpr int64_t kMaxRecentBytes = 16 << 20;
// Of one image's output and intermediate tensors.
constexpr int64_t kMaxBodyBytes = int64_t{4} << 30;

}  // namespace

bool ReadsPixels(const Plan& body) {
  std::vector<bool> has_pixels(body.values.size());
  has_pixels[body.inputs[0].value] = true;
  for (const PlanNode& node : body.nodes) {
    const bool reads = node.operation->traits().shape_reader == nullptr &&
                       std::ranges::any_of(node.inputs, [&](ValueId id) {
                         return id != kNoValue && has_pixels[id];
                       });
    for (const ValueId id : node.outputs) has_pixels[id] = reads;
  }
  return has_pixels[body.outputs[0].value];
}

ImageMap::ImageMap(Plan body, Stacking stacking, Device device)
    : body_(std::move(body)),
      stacking_(stacking),
      device_(device),
      reads_pixels_(ReadsPixels(body_)) {}

OperationPtr ImageMap::PlacedOn(Device device) const {
  Plan body = body_;
  Place(body, device, /*has_cudnn=*/nullptr);
  return std::make_shared<ImageMap>(std::move(body), stacking_, device);
}

ImageMap::Key ImageMap::KeyOf(ImageSize size, const Operands& inputs) {
  Key key(size, "");
  for (size_t i = 1; i < inputs.size(); ++i) {
    absl::StrAppend(&key.second, absl::StrJoin(inputs[i].shape, ","), ";",
                    std::string_view(inputs[i].data->data<char>(), inputs[i].data->size()));
  }
  return key;
}

void ImageMap::Keep(Key key, const std::shared_ptr<const Binding>& binding) const {
  Bindings dropped;  // It is freed outside the lock.
  const int64_t bytes = binding->HeldBytes() + std::ssize(key.second);
  if (bytes > kMaxRecentBytes) return;
  const std::lock_guard lock(mutex_);
  recent_bytes_ += bytes;
  if (recent_bytes_ > kMaxRecentBytes) {
    dropped = std::exchange(older_, std::exchange(recent_, {}));
    recent_bytes_ = bytes;
  }
  recent_.try_emplace(std::move(key), binding);
}

std::shared_ptr<const Binding> ImageMap::FindBinding(ImageSize size, const Operands& inputs) const {
  Key key = KeyOf(size, inputs);
  std::unique_lock lock(mutex_);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  auto old = older_.extract(key);
  lock.unlock();
  if (!old) return nullptr;
  Keep(std::move(key), old.mapped());
  return old.mapped();
}

absl::StatusOr<std::shared_ptr<const Binding>> ImageMap::BindImage(ImageSize size,
                                                                   const Operands& inputs) const {
  if (std::shared_ptr<const Binding> found = FindBinding(size, inputs)) return found;
  const TensorType image{DataType::kUint8, {size.height, size.width, channels()}};
  if (const TensorType& declared = body_.TypeOf(body_.inputs[0]); !Matches(declared, image))
    return Invalid("it decodes to ", ToString(image), "; expected ", ToString(declared));
  const Memory memory = device_ == Device::kCuda ? Memory::kGpu : Memory::kPageable;
  Signature signature{.inputs = {image.shape}, .outputs = {0}, .memory = {memory}};
  for (size_t i = 1; i < inputs.size(); ++i) {
    signature.inputs.push_back(inputs[i].shape);
    signature.memory.push_back(Memory::kPageable);
    if (body_.values[body_.inputs[i].value].is_parameter)
      signature.parameters.emplace_back(inputs[i].data->data<char>(), inputs[i].data->size());
  }
  signature.memory.push_back(memory);
  FENC_ASSIGN_OR_RETURN(Binding made, Bind(body_, signature, kMaxBodyBytes));
  auto binding = std::make_shared<const Binding>(std::move(made));
  Keep(KeyOf(size, inputs), binding);
  return binding;
}

std::string ImageMap::NameFile(int64_t position) const {
  return takes_one_file() ? "the file" : absl::StrCat("the file at position ", position);
}

absl::StatusOr<Types> ImageMap::Infer(const Operands& inputs) const {
  TensorType type = body_.TypeOf(body_.outputs[0]);
  const ImageFacts* facts = inputs[0].images;
  if (facts != nullptr && facts->result) {
    type = {type.dtype, *facts->result};
  } else if (facts != nullptr && !facts->sizes.empty()) {
    // That the other files give the same shape is checked as they are bound.
    const auto first = BindImage(facts->sizes[0], inputs);
    if (!first.ok()) return Annotate(first.status(), NameFile(0));
    type = (*first)->outputs[0];
  } else if (facts != nullptr) {
    type.any_rank = false;
    std::ranges::replace(type.shape, kFreeDim, 0);
  }
  if (takes_one_file() || type.any_rank) return Types{type};
  const int64_t files = inputs[0].shape[0];
  if (stacking_ == Stacking::kNewAxis) {
    type.shape.insert(type.shape.begin(), files);
  } else if (type.shape.empty()) {
    return Invalid("scalars can be joined only with new_axis=1");
  } else {
    type.shape[0] = FreeProduct(Shape{files, type.shape[0]});
  }
  return Types{type};
}

absl::StatusOr<HostBuffer> ImageMap::Evaluate(const Operands& inputs,
                                              const TensorType& output) const {
  if (!IsSmallEnough(output, {}))
    return Invalid(ToString(output), " is too large to decide a shape");
  std::vector<std::byte> results;
  const std::vector<ImageSize>& sizes = inputs[0].images->sizes;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const auto body = BindImage(sizes[i], inputs);
    if (!body.ok()) return Annotate(body.status(), NameFile(i));
    const HostBuffer& result = *(*body)->known_output;
    results.insert(results.end(), result.data(), result.data() + result.size());
  }
  // is_from_sizes holds only for a result whose shape is fixed, so they fill the output.
  return HostBuffer::Of(std::move(results));
}

void ImageWork::Append(const ImageWork& other) {
  images.resize(other.images.size());
  for (size_t map = 0; map < images.size(); ++map)
    images[map].insert(images[map].end(), other.images[map].begin(), other.images[map].end());
}

bool SuitsGpuDecoder(const ImageFile& file) {
  // Below the first, libjpeg treats colour differently. The second is the hardware's limit.
  constexpr int kSmallestSide = 16;
  constexpr int kLargestSide = 16'384;
  const auto [shorter, longer] = std::minmax(file.height, file.width);
  return file.is_plain_jpeg && shorter >= kSmallestSide && longer <= kLargestSide &&
         std::ssize(file.scan) <= std::min(3 * file.pixels(), kMaxScanBytes);
}

bool GpuMayDecode(const Plan& plan, const PlanNode& node, const ImageFile& file) {
  return node.device == Device::kCuda && node.operation->traits().image_map->channels() == 3 &&
         !plan.image_settings.exact_pixels.value_or(false) && SuitsGpuDecoder(file);
}

const Launch* SoleResampling(const Binding& body) {
  const auto* launch =
      body.actions.size() == 1 ? std::get_if<Launch>(body.actions.data()) : nullptr;
  const auto* step = launch != nullptr ? std::get_if<ResampleStep>(&launch->step) : nullptr;
  const bool is_sole = step != nullptr && step->images == 1 && launch->inputs[0].at == 0 &&
                       launch->inputs[0].space == Location::Space::kInput;
  return is_sole ? launch : nullptr;
}

}  // namespace fenc
