#include "server/models/model_versions.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "server/graph/quote.h"

namespace fenc {
namespace {

std::string ReasonOf(const Version& version, bool unloaded) {
  if (unloaded) return "unloaded";
  return version.pending ? "" : std::string(version.failure.message());
}

}  // namespace

void ModelVersions::Want(const std::vector<ModelSource>& sources) {
  for (auto& [number, version] : by_number) version.wanted = false;
  for (const ModelSource& source : sources) {
    Version& version = by_number[std::stoll(source.version)];
    version.wanted = true;
    version.pending |= version.source != source;
    version.source = source;
  }
}

std::vector<ModelSource> ModelVersions::WantedSources() const {
  std::vector<ModelSource> sources;
  for (const auto& [number, version] : by_number) {
    if (version.wanted) sources.push_back(version.source);
  }
  return sources;
}

void ModelVersions::Trim(Models& retired) {
  auto gaps = std::ranges::count_if(by_number, [](const auto& each) {
    return each.second.wanted && each.second.serving == nullptr;
  });
  for (auto& [number, version] : std::views::reverse(by_number)) {
    if (version.serving == nullptr) continue;
    if (unloaded || (!version.wanted && gaps-- <= 0))
      retired.push_back(std::exchange(version.serving, nullptr));
  }
  std::erase_if(by_number, [](const auto& each) {
    return !each.second.wanted && each.second.serving == nullptr;
  });
}

absl::StatusOr<std::shared_ptr<const Model>> ModelVersions::Find(const std::string& version) const {
  const Version* best = nullptr;
  const auto rank = [](const Version& each) {
    return std::pair{each.serving != nullptr, each.wanted};
  };
  for (const auto& [number, each] : by_number) {
    if (!version.empty() && version != each.source.version) continue;
    if (best == nullptr || rank(each) >= rank(*best)) best = &each;
  }
  if (best != nullptr && best->serving != nullptr) return best->serving;
  const std::string name = Quote(by_number.begin()->second.source.name);
  if (best == nullptr) {
    return absl::NotFoundError(absl::StrCat("model ", name, " has no version ", Quote(version),
                                            " loaded; see \"fenc models\""));
  }
  const std::string reason = ReasonOf(*best, unloaded);
  return absl::UnavailableError(
      absl::StrCat("model ", name, " is not ready: ", reason.empty() ? "it is loading" : reason));
}

void ModelVersions::AddToIndex(std::vector<ModelStatus>& index) const {
  for (const auto& [number, version] : by_number) {
    const char* state = version.pending && !unloaded ? "LOADING" : "UNAVAILABLE";
    index.push_back({version.source.name, version.source.version,
                     version.serving != nullptr ? "READY" : state, ReasonOf(version, unloaded)});
  }
}

}  // namespace fenc
