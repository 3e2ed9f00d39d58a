#include "client/cli/file_binding.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::client {
namespace {

// A model's inputs or its outputs.
struct Side {
  const std::string& model;
  std::string_view role;  // "input" or "output", which is also the flag's name.
  const std::vector<TensorSpec>& tensors;
};

absl::Status ArgumentError(const Side& side, const std::string& argument,
                           std::string_view problem) {
  const std::string names =
      absl::StrJoin(side.tensors, ", ",
                    [](std::string* out, const TensorSpec& tensor) { *out += Quote(tensor.name); });
  return Invalid("--", side.role, " ", argument, ": model ", Quote(side.model), " ", problem,
                 "; write --", side.role, " NAME=FILE, where NAME is one of: ", names);
}

bool IsBound(const std::vector<FileBinding>& bindings, const TensorSpec& tensor) {
  return std::ranges::any_of(
      bindings, [&](const FileBinding& binding) { return binding.tensor.name == tensor.name; });
}

absl::StatusOr<FileBinding> BindOne(const Side& side, const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) {
    if (side.tensors.size() == 1) return FileBinding{side.tensors.front(), argument};
    return ArgumentError(side, argument,
                         absl::StrCat("has ", side.tensors.size(), " ", side.role, "s"));
  }
  // Names and paths may both contain "=", so the longest name that fits decides the split.
  const TensorSpec* match = nullptr;
  for (const TensorSpec& tensor : side.tensors) {
    if (!argument.starts_with(tensor.name + "=")) continue;
    if (match == nullptr || tensor.name.size() > match->name.size()) match = &tensor;
  }
  if (match != nullptr) return FileBinding{*match, argument.substr(match->name.size() + 1)};
  return ArgumentError(side, argument,
                       absl::StrCat("has no ", side.role, " ", Quote(argument.substr(0, equals))));
}

absl::StatusOr<std::vector<FileBinding>> BindAll(const Side& side,
                                                 const std::vector<std::string>& arguments) {
  std::vector<FileBinding> bindings;
  for (const std::string& argument : arguments) {
    absl::StatusOr<FileBinding> binding = BindOne(side, argument);
    if (!binding.ok()) return binding.status();
    if (binding->path.empty()) {
      return Invalid("--", side.role, " ", Quote(argument), " names no file; write [NAME=]FILE");
    }
    if (IsBound(bindings, binding->tensor)) {
      return Invalid(side.role, " ", Quote(binding->tensor.name),
                     " is given twice; give it one file");
    }
    bindings.push_back(*std::move(binding));
  }
  return bindings;
}

}  // namespace

absl::StatusOr<std::vector<FileBinding>> BindInputs(const ModelDescription& model,
                                                    const std::vector<std::string>& arguments) {
  auto bindings = BindAll({model.name, "input", model.inputs}, arguments);
  if (!bindings.ok()) return bindings;
  std::string missing;
  for (const TensorSpec& input : model.inputs) {
    if (!IsBound(*bindings, input)) absl::StrAppend(&missing, " --input ", input.name, "=FILE");
  }
  if (missing.empty()) return bindings;
  return Invalid("model ", Quote(model.name), " needs more inputs; add", missing);
}

absl::StatusOr<std::vector<FileBinding>> BindOutputs(const ModelDescription& model,
                                                     const std::vector<std::string>& arguments) {
  namespace fs = std::filesystem;
  auto bindings = BindAll({model.name, "output", model.outputs}, arguments);
  if (!bindings.ok()) return bindings;
  std::set<fs::path> files;
  for (const FileBinding& binding : *bindings) {
    // A path that does not resolve is reported later, as unwritable.
    std::error_code error;
    const fs::path file = fs::weakly_canonical(fs::absolute(binding.path, error), error);
    if (!error && !files.insert(file).second) {
      return Invalid(binding.path, ": two outputs would be written here; give each its own file");
    }
  }
  return bindings;
}

bool IsCsv(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".csv") || absl::EndsWithIgnoreCase(path, ".tsv");
}

absl::StatusOr<CsvBinding> BindCsv(const ModelDescription& model, const std::string& argument) {
  const absl::StatusOr<FileBinding> one = BindOne({model.name, "output", model.outputs}, argument);
  if (one.ok()) return CsvBinding{{one->tensor.name}, one->path};
  // A slash before the "=" shows a path such as out/day=1/rows.csv.
  if (argument.find('=') < argument.find('/')) return one.status();
  return CsvBinding{{}, argument};
}

}  // namespace fenc::client
