#include "server/models/model_versions.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "base/quote.h"

namespace fenc {
namespace {

int64_t NumberOf(const ModelSource& source) { return std::stoll(source.version); }

std::string ReasonOf(const ModelVersions& model, const Version& version) {
  if (model.unloaded) return "unloaded";
  return version.pending ? "" : std::string(model.TroubleOf(version).message());
}

absl::Status Gone(std::chrono::nanoseconds patience) {
  return absl::AbortedError(
      absl::StrCat("its files are gone; it is unloaded if they stay away for ",
                   std::chrono::duration<double>(patience).count(), " s"));
}

}  // namespace

void ModelVersions::HoldDisplaced(Choice& fresh, std::chrono::nanoseconds patience) {
  const auto now = std::chrono::steady_clock::now();
  for (auto& [number, version] : by_number) {
    const ModelSource& served = version.served_source;
    const auto source = std::ranges::find(fresh.candidates, number, NumberOf);
    // A config.pbtxt that has changed may name the other file.
    if (version.serving == nullptr || source == fresh.candidates.end() || !source->problem.ok() ||
        source->file == served.file || source->settings.triton != served.settings.triton ||
        FileStamp::Of(served.file)) {
      version.displaced_since.reset();
      continue;
    }
    if (!version.displaced_since) version.displaced_since = now;
    if (now - *version.displaced_since < patience) source->problem = Gone(patience);
  }
}

void ModelVersions::Choose(Choice fresh, std::chrono::nanoseconds patience) {
  const auto now = std::chrono::steady_clock::now();
  if (fresh.candidates.empty()) fresh.count = choice.count;
  for (auto& [number, version] : by_number) {
    if (std::ranges::count(fresh.candidates, number, NumberOf) > 0) {
      version.gone_since.reset();
    } else if (version.serving != nullptr && version.wanted && !fresh.pinned) {
      if (!version.gone_since) version.gone_since = now;
      if (now - *version.gone_since >= patience) continue;
      fresh.candidates.push_back(version.source);
      fresh.candidates.back().problem = Gone(patience);
    }
  }
  std::ranges::sort(fresh.candidates, std::greater{}, NumberOf);
  choice = std::move(fresh);
}

void ModelVersions::Arrange(Models& retired) {
  for (auto& [number, version] : by_number) version.wanted = false;
  int64_t places = choice.count;
  int64_t gaps = std::min(choice.count, std::ssize(choice.candidates));
  for (const ModelSource& source : choice.candidates) {
    if (places == 0) break;
    Version& version = by_number[NumberOf(source)];
    version.wanted = true;
    version.pending |= version.source != source;
    version.source = source;
    if (version.serving != nullptr) --gaps;
    if (version.serving != nullptr || version.failure.ok()) --places;
  }
  for (auto& [number, version] : std::views::reverse(by_number)) {
    if (version.serving == nullptr) continue;
    if (unloaded || (!version.wanted && gaps-- <= 0))
      retired.push_back(std::exchange(version.serving, nullptr));
  }
  std::erase_if(by_number, [](const auto& each) {
    return !each.second.wanted && each.second.serving == nullptr;
  });
}

Version* ModelVersions::NextToLoad() {
  for (auto& [number, version] : std::views::reverse(by_number)) {
    if (!unloaded && version.wanted && (version.pending || version.retry)) return &version;
  }
  return nullptr;
}

bool ModelVersions::IsServing() const {
  return std::ranges::any_of(by_number,
                             [](const auto& each) { return each.second.serving != nullptr; });
}

bool ModelVersions::HasAlternativeTo(const Version& version) const {
  return IsServing() || std::ranges::any_of(choice.candidates, [&](const ModelSource& other) {
           const auto tried = by_number.find(NumberOf(other));
           return NumberOf(other) < NumberOf(version.source) &&
                  (tried == by_number.end() || tried->second.failure.ok());
         });
}

absl::Status ModelVersions::TroubleOf(const Version& version) const {
  if (unloaded) return absl::OkStatus();
  absl::Status trouble = version.failure;
  trouble.Update(settings_trouble);
  if (version.serving != nullptr) trouble.Update(version.serving->updates.state().trouble);
  return trouble;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> ModelVersions::Find(
    const std::string& version) const {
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
  const std::string reason = ReasonOf(*this, *best);
  return absl::UnavailableError(
      absl::StrCat("model ", name, " is not ready: ", reason.empty() ? "it is loading" : reason));
}

void ModelVersions::AddToIndex(std::vector<ModelStatus>& index) const {
  for (const auto& [number, version] : by_number) {
    const char* state = version.pending && !unloaded ? "LOADING" : "UNAVAILABLE";
    index.push_back({version.source.name, version.source.version,
                     version.serving != nullptr ? "READY" : state, ReasonOf(*this, version)});
  }
}

}  // namespace fenc
