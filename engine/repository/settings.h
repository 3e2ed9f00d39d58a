// A model's settings: its fenc.yaml, and what fenc follows of Triton's config.pbtxt.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/planner.h"
#include "engine/repository/reshape.h"
#include "engine/repository/scan.h"

namespace fenc {

struct Settings {
  PlanOptions plan;
  std::optional<int64_t> gpu_min_bytes;
  std::chrono::nanoseconds max_queue_delay{};
  std::optional<int64_t> newest_versions;
  std::set<int64_t> pinned_versions;
  std::string model_file;  // In a version's folder, if it is not model.onnx.
  std::vector<PortReshape> reshapes;
};

// The server's options, with fenc.yaml's settings in their place.
absl::StatusOr<Settings> ParseSettings(const std::string& yaml, const PlanOptions& defaults);

// The same for both files. Errors name the file, with this spelling for fenc.yaml.
absl::StatusOr<Settings> ParseSettingsFiles(const SettingsText& text, const PlanOptions& defaults,
                                            const std::string& yaml_name = kSettingsFile);

// A fenc.yaml that ParseSettings has accepted, with these outputs in place of any that it sets.
std::string WithOutputs(const std::string& yaml, const std::vector<std::string>& outputs);

// The settings that decide answers, as text that does not depend on how the files spell them.
std::string DescribeAnswers(const Settings& settings);

}  // namespace fenc
