#include "engine/image_binder.h"

#include <algorithm>
#include <atomic>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

constexpr Cost kBindingBody = std::chrono::microseconds(60);
// Of the bodies that are bound for one call, before it is admitted. A photograph's has 10 to 60 kB.
constexpr int64_t kMaxBodiesBytes = 256 << 20;

ImageSize UprightSize(const ImageFile& file) {
  return file.orientation.transposed ? ImageSize{file.width, file.height}
                                     : ImageSize{file.height, file.width};
}

// Gives the failure at the lowest position. The work as a whole has about this cost.
absl::Status ForEach(int64_t count, Cost cost, const Runtime& runtime,
                     absl::FunctionRef<absl::Status(int64_t)> work) {
  std::vector<absl::Status> failures(std::min(SharesFor(cost, runtime.cores()), runtime.cores()));
  runtime.backends().cpu->RunShares(static_cast<int>(failures.size()), [&](Share share) {
    absl::Status& failure = failures[share.index];
    for (auto [i, end] = share.Of(count); i < end && failure.ok(); ++i) failure = work(i);
  });
  for (const absl::Status& failure : failures) FENC_RETURN_IF_ERROR(failure);
  return absl::OkStatus();
}

}  // namespace

const std::vector<ImageFile>& ImageBinder::FilesOf(const PlanNode& node) const {
  return files_.at(node.inputs[0]);
}

absl::Status ImageBinder::Explain(const absl::Status& status, const PlanNode& node,
                                  int64_t position) const {
  if (status.ok()) return status;
  const ImageSize size = UprightSize(FilesOf(node)[position]);
  return Annotate(status, NameFile(plan_, node, position), ", of ", size.width, " x ", size.height,
                  " pixels");
}

absl::Status ImageBinder::ReadHeaders(const Files& files, const PixelLimit& limit) {
  const bool wants_orientation = plan_.image_settings.applies_orientation.value_or(false);
  int64_t pixels = 0;
  for (const int index : plan_.image_maps) {
    const PlanNode& node = plan_.nodes[index];
    const auto [found, is_new] = files_.try_emplace(node.inputs[0]);
    if (!is_new) continue;
    const auto input = std::ranges::find(plan_.inputs, node.inputs[0], &Port::value);
    const std::vector<std::string_view>& given =
        files.at(static_cast<int>(input - plan_.inputs.begin()));
    if (std::ssize(given) > kMaxFilesInCall) {
      return absl::ResourceExhaustedError(absl::StrCat("input ", Quote(input->name), " has ",
                                                       given.size(), " files; the limit is ",
                                                       kMaxFilesInCall, "; send smaller batches"));
    }
    int64_t bytes = 0;
    for (const std::string_view file : given) bytes += std::ssize(file);
    file_bytes_ += bytes;
    std::vector<ImageFile>& read = found->second;
    read.resize(given.size());
    const auto read_one = [&](int64_t i) {
      const absl::StatusOr<ImageFile> file = ReadImageFile(given[i], wants_orientation);
      if (!file.ok()) return Annotate(file.status(), NameFile(plan_, node, i));
      read[i] = *file;
      return absl::OkStatus();
    };
    FENC_RETURN_IF_ERROR(ForEach(std::ssize(given), CostOfCopying(bytes), runtime_, read_one));
    for (const ImageFile& file : read) pixels += file.pixels();
  }
  if (pixels <= limit.pixels) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("its image files have ", pixels, " pixels; ",
                                                   limit.name, " is ", limit.pixels,
                                                   "; send smaller batches"));
}

absl::StatusOr<std::vector<ImageFacts>> ImageBinder::Facts() const {
  std::vector<ImageFacts> all;
  for (const int index : plan_.image_maps) {
    const PlanNode& node = plan_.nodes[index];
    const std::vector<ImageFile>& files = FilesOf(node);
    ImageFacts& facts = all.emplace_back();
    // With parameters, the body can be bound only in the course of the model's own binding.
    if (node.runs_at_binding || node.inputs.size() > 1) {
      for (const ImageFile& file : files) facts.sizes.push_back(UprightSize(file));
    } else if (!files.empty()) {
      const auto first = node.operation->traits().image_map->BindImage(UprightSize(files[0]), {});
      FENC_RETURN_IF_ERROR(Explain(first.status(), node, 0));
      facts.result = (*first)->outputs[0].shape;
    }
  }
  return all;
}

absl::Status ImageBinder::BindEach(const MapImages& action, std::vector<BoundImage>& images) const {
  const PlanNode& node = *action.node;
  const ImageMap& map = *node.operation->traits().image_map;
  std::vector<int64_t> unbound;
  for (const ImageFile& file : FilesOf(node)) {
    images.push_back({file, map.FindBinding(UprightSize(file), action.inputs)});
    if (images.back().body == nullptr) unbound.push_back(std::ssize(images) - 1);
  }
  std::atomic<int64_t> bytes = 0;
  const auto bind_one = [&](int64_t i) -> absl::Status {
    BoundImage& image = images[unbound[i]];
    auto body = map.BindImage(UprightSize(image.file), action.inputs);
    FENC_RETURN_IF_ERROR(Explain(body.status(), node, unbound[i]));
    image.body = *std::move(body);
    bytes += image.body->HeldBytes();
    if (bytes <= kMaxBodiesBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "the filters for its images' sizes take over 256 MiB; send smaller batches");
  };
  FENC_RETURN_IF_ERROR(
      ForEach(std::ssize(unbound), kBindingBody * unbound.size(), runtime_, bind_one));
  for (int64_t i = 1; i < std::ssize(images); ++i) {
    const TensorType& first = images[0].body->outputs[0];
    if (images[i].body->outputs[0] == first) continue;
    return Explain(Invalid("it gives ", ToString(images[i].body->outputs[0]),
                           ", but the first file gives ", ToString(first), ", so ", Label(node),
                           " cannot join them; send them apart, or crop or pad them in the model"),
                   node, i);
  }
  return absl::OkStatus();
}

absl::StatusOr<ImageWork> ImageBinder::BindBodies(const Binding& binding) const {
  ImageWork work{.file_bytes = file_bytes_};
  work.images.resize(plan_.image_maps.size());
  int64_t bodies_bytes = 0;
  for (const Action& action : binding.actions) {
    const auto* mapping = std::get_if<MapImages>(&action);
    if (mapping == nullptr) continue;
    const PlanNode& node = *mapping->node;
    const ImageMap& map = *node.operation->traits().image_map;
    std::vector<BoundImage>& images = work.images[node.image_map];
    FENC_RETURN_IF_ERROR(BindEach(*mapping, images));
    int64_t largest = 0;
    int64_t total = 0;
    for (const auto& [file, body] : images) {
      work.cpu_cost[node.device] += body->cpu_cost[node.device];
      bodies_bytes += body->HeldBytes();
      int64_t bytes = body->scratch_bytes.cpu;
      if (map.reads_pixels()) {
        const bool on_gpu = GpuMayDecode(plan_, node, file);
        work.cpu_cost[on_gpu ? Device::kCuda : Device::kCpu] += CostOfDecoding(file);
        const int copies = file.orientation.is_upright() ? 1 : 2;
        bytes += copies * file.pixels() * map.channels() + DecoderBytes(file, map.channels());
      }
      largest = std::max(largest, bytes);
      total += bytes;
    }
    // Each core has one image in hand at a time.
    work.host_bytes = std::max(work.host_bytes, std::min(total, largest * runtime_.cores()));
  }
  work.host_bytes += std::min(bodies_bytes, kMaxBodiesBytes);
  return work;
}

}  // namespace fenc
