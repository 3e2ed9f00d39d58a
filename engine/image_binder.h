// Reads the headers of a call's image files, and binds the work on each. Nothing is decoded, so a
// call that is past a limit, or has a file that is cut short, costs little.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/plan/image_map.h"
#include "engine/runtime/runtime.h"

namespace fenc {

inline constexpr int64_t kMaxFilesInCall = 16'384;

// Use its three steps in order, with the model's own binding made before the last.
class ImageBinder {
 public:
  // Each of a call's inputs that holds files, by its position.
  using Files = std::map<int, std::vector<std::string_view>>;

  ImageBinder(const Plan& plan, const Runtime& runtime) : plan_(plan), runtime_(runtime) {}

  absl::Status ReadHeaders(const Files& files, const PixelLimit& limit);
  // For the call's Signature.
  absl::StatusOr<std::vector<ImageFacts>> Facts() const;
  absl::StatusOr<ImageWork> BindBodies(const Binding& binding) const;

 private:
  const std::vector<ImageFile>& FilesOf(const PlanNode& node) const;
  absl::Status Explain(const absl::Status& status, const PlanNode& node, int64_t position) const;
  absl::Status BindEach(const MapImages& action, std::vector<BoundImage>& images) const;

  const Plan& plan_;
  const Runtime& runtime_;
  std::map<ValueId, std::vector<ImageFile>> files_;
  int64_t file_bytes_ = 0;
};

}  // namespace fenc
