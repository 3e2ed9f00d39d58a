#include "engine/runtime/map_images.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/checked.h"
#include "base/status.h"
#include "engine/codecs/pack_jpeg_scan.h"
#include "engine/runtime/decode_to_gpu.h"
#include "engine/runtime/host_pool.h"
#include "kernels/cpu/kernels.h"

namespace fenc {
namespace {

constexpr int64_t kAlignment = 256;

// The copy that stands a decoded picture upright.
MapStep UprightStep(const ImageFile& file, int channels) {
  MapAxis rows{file.height, int64_t{file.width} * channels};
  MapAxis columns{file.width, channels};
  int64_t offset = 0;
  for (const auto& [axis, reversed] : {std::pair(&rows, file.orientation.rows_reversed),
                                       std::pair(&columns, file.orientation.columns_reversed)}) {
    if (reversed) offset += (axis->size - 1) * std::exchange(axis->stride, -axis->stride);
  }
  if (file.orientation.transposed) std::swap(rows, columns);
  MapStep step = MapStep::Of(1, {{rows, columns, MapAxis{channels, 1}}});
  step.offset = offset;
  return step;
}

// What a body's steps read of the picture as it is stored.
PixelBox BoxRead(const BoundImage& image) {
  const Launch* launch = SoleResampling(*image.body);
  if (launch == nullptr || !image.file.orientation.is_upright())
    return {0, image.file.height, 0, image.file.width};
  const auto& step = std::get<ResampleStep>(launch->step);
  if (step.rows.source_size != image.file.height || step.columns.source_size != image.file.width)
    return {0, image.file.height, 0, image.file.width};
  return {step.rows.first_read, step.rows.end_read, step.columns.first_read, step.columns.end_read};
}

// One action of one job.
class Mapping {
 public:
  Mapping(const Job& job, const MapImages& action, std::byte* output)
      : job_(job),
        node_(*action.node),
        map_(*node_.operation->traits().image_map),
        inputs_(action.inputs),
        images_(job.images->images[node_.image_map]),
        output_(output) {}

  const ImageMap& map() const { return map_; }
  std::span<const BoundImage> images() const { return images_; }
  std::byte* OutputOf(size_t image) const {
    return output_ + image * images_[0].body->output_bytes[0];
  }

  bool GpuMayDecode(size_t image) const {
    return fenc::GpuMayDecode(job_.program->plan(), node_, images_[image].file);
  }

  PixelForm form() const {
    return {map_.channels(), job_.program->plan().image_settings.over_white.value_or(false)};
  }
  bool on_one_thread() const { return job_.on_one_thread; }

  // Gives `run` the job of one image's body.
  absl::Status RunBody(size_t image, const void* pixels, bool on_one_thread,
                       absl::FunctionRef<absl::Status(const Job&)> run) const {
    absl::InlinedVector<const void*, 4> inputs = {pixels};
    for (size_t i = 1; i < inputs_.size(); ++i) inputs.push_back(inputs_[i].data->data());
    void* const outputs[] = {OutputOf(image)};
    return run({.program = &job_.program->body(node_.image_map),
                .binding = images_[image].body.get(),
                .inputs = inputs,
                .outputs = outputs,
                .on_one_thread = on_one_thread});
  }

  // `statuses` are those of the images from `first` on.
  absl::Status FirstFailure(size_t first, std::span<const absl::Status> statuses) const {
    const auto failed = std::ranges::find_if_not(statuses, &absl::Status::ok);
    if (failed == statuses.end()) return absl::OkStatus();
    const int64_t position = static_cast<int64_t>(first) + (failed - statuses.begin());
    return Annotate(*failed, NameFile(job_.program->plan(), node_, position));
  }

 private:
  const Job& job_;
  const PlanNode& node_;
  const ImageMap& map_;
  const Operands& inputs_;
  const std::span<const BoundImage> images_;
  std::byte* const output_;
};

absl::Status MapOneOnCpu(const Mapping& mapping, size_t index, Executor& outer,
                         bool on_one_thread) {
  const ImageFile& file = mapping.images()[index].file;
  HostBuffer pixels;
  if (mapping.map().reads_pixels()) {
    FENC_ASSIGN_OR_RETURN(pixels, BorrowHostMemory(file.pixels() * mapping.map().channels()));
    FENC_RETURN_IF_ERROR(DecodeImageFile(file, mapping.form(), BoxRead(mapping.images()[index]),
                                         pixels.data<uint8_t>()));
    ++outer.backends().cpu->image_files().decoded;
  }
  if (pixels.size() > 0 && !file.orientation.is_upright()) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer upright, BorrowHostMemory(pixels.size()));
    cpu::Run(UprightStep(file, mapping.map().channels()), {{{pixels.data()}}, {{upright.data()}}});
    pixels = upright;
  }
  FENC_ASSIGN_OR_RETURN(const auto executor, Executor::Create({outer.backends().cpu}));
  return mapping.RunBody(index, pixels.data(), on_one_thread,
                         [&](const Job& body) { return executor->Run(body).status; });
}

// An image's part of the arena: its pixels, their upright copy, its tap tables, and its compressed
// data, to be checked.
struct Room {
  Room(const ImageMap& map, const BoundImage& image)
      : pixels(map.reads_pixels() ? RoundUp(image.file.pixels() * map.channels(), kAlignment) : 0),
        copy(image.file.orientation.is_upright() ? 0 : pixels),
        tables(SoleResampling(*image.body) != nullptr
                   ? RoundUp(std::ssize(*image.body->gpu_coefficients), kAlignment)
                   : 0),
        scan(map.reads_pixels() && SuitsGpuDecoder(image.file) ? PackedScanBytes(image.file) : 0) {}

  int64_t total() const {
    return pixels + copy + tables + scan + RoundUp(sizeof(ResampleImage), kAlignment);
  }

  int64_t pixels;
  int64_t copy;
  int64_t tables;
  int64_t scan;
};

// For the bodies that run one after another, which share it.
int64_t WorkingBytes(std::span<const BoundImage> images) {
  int64_t bytes = 0;
  for (const BoundImage& image : images)
    bytes = std::max(bytes, Executor::BytesToRunInside(*image.body));
  return RoundUp(bytes, kAlignment);
}

// The images [begin, end), which are all in the arena at once.
class Wave {
 public:
  Wave(const Mapping& mapping, Executor& executor, size_t begin, size_t end, std::byte* memory)
      : mapping_(mapping), executor_(executor), begin_(begin), end_(end) {
    for (size_t i = begin; i < end; ++i) {
      const Room room(mapping.map(), mapping.images()[i]);
      places_.push_back({memory, memory + room.copy});
      memory += room.pixels + room.copy;
    }
    for (size_t i = begin; i < end && mapping.map().reads_pixels(); ++i) {
      const BoundImage& image = mapping.images()[i];
      pictures_.push_back(
          {&image.file, mapping.GpuMayDecode(i), BoxRead(image), PlaceOf(i).decoded, memory});
      memory += Room(mapping.map(), image).scan;
    }
    tables_ = memory;
  }

  absl::Status Run(std::byte* working_memory) {
    const Backends& backends = executor_.backends();
    const int cores = mapping_.on_one_thread() ? 1 : backends.cpu->cores();
    statuses_ = DecodeToGpu(pictures_, mapping_.form(), backends, cores, [&] { SendList(); });
    statuses_.resize(end_ - begin_);
    FENC_RETURN_IF_ERROR(mapping_.FirstFailure(begin_, statuses_));
    Stream& stream = executor_.stream(Device::kCuda);
    for (size_t i = begin_; i < end_; ++i) {
      const Place& place = PlaceOf(i);
      if (place.upright != place.decoded) {
        stream.Run(UprightStep(mapping_.images()[i].file, mapping_.map().channels()),
                   {{{place.decoded}}, {{place.upright}}}, {});
      }
      if (place.is_listed) continue;
      statuses_[i - begin_] = mapping_.RunBody(
          i, place.upright, /*on_one_thread=*/true,
          [&](const Job& body) { return executor_.RunInside(body, working_memory); });
    }
    if (!list_.empty()) stream.Resample(list_, list_on_gpu_);
    return mapping_.FirstFailure(begin_, statuses_);
  }

 private:
  struct Place {
    std::byte* decoded;
    std::byte* upright;
    bool is_listed = false;  // For the one launch.
  };

  Place& PlaceOf(size_t image) { return places_[image - begin_]; }

  // Lists the images whose bodies only resample, and sends that with their tables in one copy.
  void SendList() {
    std::vector<std::byte> sent;
    for (size_t i = begin_; i < end_; ++i) {
      const Binding& body = *mapping_.images()[i].body;
      const Launch* launch = SoleResampling(body);
      if (launch == nullptr) continue;
      const auto& step = std::get<ResampleStep>(launch->step);
      const auto kind = [](const ResampleStep& of) {
        return std::tuple(of.rounding, of.channel_count, of.rows.size, of.columns.size);
      };
      if (!list_.empty() && kind(step) != kind(list_[0].step)) continue;
      if (sent.empty()) sent.reserve((end_ - i) * (body.gpu_coefficients->size() + 2 * kAlignment));
      list_.push_back({step, PlaceOf(i).upright, tables_ + sent.size(), mapping_.OutputOf(i)});
      PlaceOf(i).is_listed = true;
      sent.insert(sent.end(), body.gpu_coefficients->begin(), body.gpu_coefficients->end());
      sent.resize(RoundUp(std::ssize(sent), kAlignment));
    }
    if (list_.empty()) return;
    list_on_gpu_ = reinterpret_cast<const ResampleImage*>(tables_ + sent.size());
    const std::span<const std::byte> list = std::as_bytes(std::span(list_));
    sent.insert(sent.end(), list.begin(), list.end());
    executor_.stream(Device::kCuda).CopyFromHost(tables_, sent.data(), std::ssize(sent));
  }

  const Mapping& mapping_;
  Executor& executor_;
  const size_t begin_;
  const size_t end_;
  std::vector<absl::Status> statuses_;
  std::vector<Place> places_;
  std::vector<GpuPicture> pictures_;
  std::byte* tables_;
  std::vector<ResampleImage> list_;
  const ResampleImage* list_on_gpu_ = nullptr;
};

}  // namespace

absl::Status MapImagesOnCpu(const Job& job, const MapImages& action, Executor& executor,
                            std::byte* output) {
  const Mapping mapping(job, action, output);
  const size_t count = mapping.images().size();
  if (mapping.map().is_from_sizes()) {
    for (size_t i = 0; i < count; ++i) {
      const HostBuffer& result = *mapping.images()[i].body->known_output;
      std::copy_n(result.data(), result.size(), mapping.OutputOf(i));
    }
    return absl::OkStatus();
  }
  std::vector<absl::Status> statuses(count);
  const auto map_one = [&](size_t i) {
    statuses[i] = MapOneOnCpu(mapping, i, executor, job.on_one_thread || count > 1);
  };
  if (job.on_one_thread) {
    for (size_t i = 0; i < count; ++i) map_one(i);
  } else {
    executor.backend(Device::kCpu)->RunShares(static_cast<int>(count), [&](Share share) {
      map_one(share.index);
    });
  }
  return mapping.FirstFailure(0, statuses);
}

int64_t ArenaBytes(const Job& job, const Backend& gpu) {
  // It leaves room for other jobs, and a wave this large loses little at its two ends.
  const int64_t usual_most = std::min<int64_t>(gpu.pool_bytes() / 4, 512 << 20);
  int64_t bytes = 0;
  for (const Action& action : job.binding->actions) {
    const auto* mapping = std::get_if<MapImages>(&action);
    if (mapping == nullptr || mapping->node->device != Device::kCuda) continue;
    const std::vector<BoundImage>& images = job.images->images[mapping->node->image_map];
    int64_t largest = 0;
    int64_t total = 0;
    for (const BoundImage& image : images) {
      const int64_t room = Room(*mapping->node->operation->traits().image_map, image).total();
      largest = std::max(largest, room);
      total += room;
    }
    bytes = std::max(bytes, WorkingBytes(images) + std::max(largest, std::min(total, usual_most)));
  }
  return bytes;
}

absl::Status MapImagesOnGpu(const Job& job, const MapImages& action, Executor& executor,
                            std::span<std::byte> arena, std::byte* output) {
  const Mapping mapping(job, action, output);
  const std::span<const BoundImage> images = mapping.images();
  const std::span<std::byte> for_images = arena.subspan(WorkingBytes(images));
  for (size_t begin = 0, end = 0; begin < images.size(); begin = end) {
    for (int64_t bytes = 0; end < images.size(); ++end) {
      bytes += Room(mapping.map(), images[end]).total();
      if (bytes > std::ssize(for_images)) break;
    }
    if (begin > 0) FENC_RETURN_IF_ERROR(executor.stream(Device::kCuda).Wait());
    FENC_RETURN_IF_ERROR(Wave(mapping, executor, begin, end, for_images.data()).Run(arena.data()));
  }
  return absl::OkStatus();
}

}  // namespace fenc
