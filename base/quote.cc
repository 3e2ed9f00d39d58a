#include "base/quote.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

namespace fenc {
namespace {

using OnBadBytes = nlohmann::json::error_handler_t;

std::string ToJson(std::string_view text, OnBadBytes on_bad_bytes) {
  return nlohmann::json(text).dump(-1, ' ', false, on_bad_bytes);
}

}  // namespace

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 120;
  return ToJson(text.substr(0, kLongest), OnBadBytes::replace) +
         (text.size() > kLongest ? "..." : "");
}

std::string QuoteList(std::span<const std::string> names) {
  constexpr size_t kMost = 10;
  if (names.empty()) return "none";
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMost))) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(name));
  }
  if (names.size() > kMost) absl::StrAppend(&list, " and ", names.size() - kMost, " more");
  return list;
}

bool IsUtf8(std::string_view text) {
  return ToJson(text, OnBadBytes::replace) == ToJson(text, OnBadBytes::ignore);
}

}  // namespace fenc
