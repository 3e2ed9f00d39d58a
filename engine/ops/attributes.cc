#include "engine/ops/attributes.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {

template <typename T>
std::optional<T> Attributes::Read(const std::string& name, const char* expected) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return std::nullopt;
  read_.insert(name);
  if (const auto* value = std::get_if<T>(&found->second)) return *value;
  const auto* unreadable = std::get_if<absl::Status>(&found->second);
  Fail(name, unreadable != nullptr ? *unreadable : Invalid("expected ", expected));
  return std::nullopt;
}

void Attributes::Fail(const std::string& name, const absl::Status& problem) {
  status_.Update(Annotate(problem, "attribute ", Quote(name)));
}

std::optional<int64_t> Attributes::Int(const std::string& name) {
  return Read<int64_t>(name, "an integer");
}

std::optional<float> Attributes::Float(const std::string& name) {
  return Read<float>(name, "a float");
}

std::optional<std::string> Attributes::String(const std::string& name) {
  return Read<std::string>(name, "a string");
}

std::optional<Literal> Attributes::AnyTensor(const std::string& name) {
  return Read<Literal>(name, "a list or a tensor");
}

Subgraph Attributes::Body(const std::string& name) {
  return Read<Subgraph>(name, "a graph").value_or(nullptr);
}

std::optional<std::vector<int64_t>> Attributes::Ints(const std::string& name) {
  const std::optional<Literal> list = Read<Literal>(name, "a list of integers");
  if (!list) return std::nullopt;
  if (list->type.dtype != DataType::kInt64) {
    Fail(name, Invalid("expected a list of integers"));
    return std::nullopt;
  }
  return std::vector(list->values<int64_t>().begin(), list->values<int64_t>().end());
}

bool Attributes::Flag(const std::string& name) {
  const int64_t value = Int(name).value_or(0);
  if (value != 0 && value != 1) Fail(name, Invalid("expected 0 or 1, got ", value));
  return value == 1;
}

int Attributes::Choice(const std::string& name, std::initializer_list<const char*> choices) {
  const std::string value = String(name).value_or(*choices.begin());
  const auto* found = std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  Fail(name, Unsupported(Quote(value), " is not one of ", absl::StrJoin(choices, ", ")));
  return 0;
}

absl::Status Attributes::CheckAllRead() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) return Unsupported("attribute ", Quote(name), " is not supported");
  }
  return absl::OkStatus();
}

}  // namespace fenc
