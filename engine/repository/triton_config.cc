#include "engine/repository/triton_config.h"

#include <algorithm>
#include <filesystem>

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/repository/triton_config.pb.h"

namespace fenc {
namespace {

using google::protobuf::io::Tokenizer;

constexpr int kMaxNesting = 32;

struct FirstError final : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int /*column*/, absl::string_view message) override {
    status.Update(Invalid("line ", line + 1, ": not valid protobuf text: ", Quote(message)));
  }

  absl::Status status;
};

// The parser cannot skip an unknown list that has no colon, as in "instance_group [{...}]", which
// is how Triton's own examples are written. This adds the colons, and keeps each token on its line.
std::string WithColonsBeforeLists(std::string_view config, FirstError& error) {
  google::protobuf::io::ArrayInputStream stream(config.data(), static_cast<int>(config.size()));
  Tokenizer tokens(&stream, &error);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string text;
  for (int line = 0; tokens.Next(); line = tokens.current().line) {
    if (tokens.current().text == "[" && tokens.previous().type == Tokenizer::TYPE_IDENTIFIER)
      text += ':';
    text.append(tokens.current().line - line, '\n');
    absl::StrAppend(&text, " ", tokens.current().text);
  }
  return text;
}

absl::Status ApplyPolicy(const triton::VersionPolicy& policy, Settings& settings) {
  if (policy.has_all()) {
    settings.newest_versions = INT64_MAX;
  } else if (policy.has_latest()) {
    settings.newest_versions = std::max(1U, policy.latest().num_versions());
  } else if (const auto& versions = policy.specific().versions();
             !versions.empty() && std::ranges::min(versions) > 0) {
    settings.pinned_versions = {versions.begin(), versions.end()};
  } else {
    return Invalid("version_policy chooses no version; expected all {}, ",
                   "latest { num_versions: 2 } or specific { versions: [2, 5] }");
  }
  return absl::OkStatus();
}

void AddReshape(const triton::Tensor& tensor, bool is_input, bool batched, Settings& settings) {
  if (!tensor.has_reshape()) return;
  PortReshape reshape{.name = tensor.name(), .is_input = is_input};
  // With batching, both shapes leave out the first axis.
  if (batched) reshape.outer = reshape.inner = {kFreeDim};
  reshape.outer.insert(reshape.outer.end(), tensor.dims().begin(), tensor.dims().end());
  const auto& shape = tensor.reshape().shape();
  reshape.inner.insert(reshape.inner.end(), shape.begin(), shape.end());
  settings.reshapes.push_back(std::move(reshape));
}

}  // namespace

bool MayDecideAnswers(std::string_view config) {
  // An unfinished copy may lack any field.
  if (absl::StrContains(config, std::string(8, '\0'))) return true;
  std::string text(config);
  std::erase(text, '\0');  // UTF-16 would hide the names.
  google::protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstError ignored;
  Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  while (tokens.Next()) {
    const std::string& word = tokens.current().text;
    if (word == "version_policy" || word == "reshape" || word == "default_model_filename")
      return true;
  }
  return false;
}

absl::Status ApplyTritonConfig(std::string_view config, Settings& settings) {
  if (absl::StrContains(config, '\0')) return Invalid("it has zero bytes; save it as UTF-8");
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  parser.RecordErrorsTo(&error);
  triton::Config parsed;
  const std::string text = WithColonsBeforeLists(absl::StripPrefix(config, "\xef\xbb\xbf"), error);
  if (!parser.ParseFromString(text, &parsed))
    error.status.Update(Invalid("not valid protobuf text"));
  FENC_RETURN_IF_ERROR(error.status);

  // An empty policy is the default. One with a misspelled field parses to the same, but is refused.
  const bool has_policy =
      parsed.has_version_policy() &&
      !absl::StrContains(absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}, {":", ""}}),
                         "version_policy{}");
  if (has_policy && !settings.newest_versions && settings.pinned_versions.empty())
    FENC_RETURN_IF_ERROR(ApplyPolicy(parsed.version_policy(), settings));
  const std::filesystem::path file = parsed.default_model_filename();
  if (file.is_absolute() || std::ranges::count(file, std::filesystem::path("..")) > 0) {
    return Invalid("default_model_filename is ", Quote(file.string()),
                   "; expected a file inside the version's folder");
  }
  settings.model_file = file;
  const bool batched = parsed.max_batch_size() > 0;
  for (const triton::Tensor& input : parsed.input()) AddReshape(input, true, batched, settings);
  for (const triton::Tensor& output : parsed.output()) AddReshape(output, false, batched, settings);
  return absl::OkStatus();
}

}  // namespace fenc
