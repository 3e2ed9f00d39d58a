#include "server/http/decode.h"

#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/checked.h"
#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_offsets.h"
#include "server/http/inflate.h"
#include "server/http/json_elements.h"
#include "server/http/json_parser.h"
#include "server/protocol/parameters.h"

namespace fenc {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMaxDepth = 40;  // A tensor has up to 32 axes, and lies three deep.
constexpr size_t kMaxRank = 32;
constexpr size_t kMaxTensors = 1 << 16;

// JSON's members may come in any order, so each tensor is described whole before it is read.
struct Described {
  std::string name;
  std::string datatype;
  std::optional<Shape> shape;
  std::optional<std::string_view> data;
  std::optional<int64_t> binary_size;
  std::optional<bool> as_binary;
  bool as_offsets = false;
};

// simdjson's errors are thrown through it.
class HeadReader {
 public:
  HeadReader(RequestReader& reader, ReplyForm& form) : decoded_(reader.decoded()), form_(form) {
    inputs.reserve(reader.model().model.inputs().size());
  }

  absl::Status Read(std::string_view text) try {
    JsonDocument& document = document_.emplace(text);
    FENC_RETURN_IF_ERROR(
        ForEachMember(document.root().get_object(), [&](std::string_view key, json::value value) {
          if (key == "inputs") return ReadTensors(value, inputs);
          if (key == "outputs") return ReadTensors(value, outputs);
          if (key == "parameters") return ReadParameters(value);
          if (key != "id") return Skip(value, 1);
          form_.id = std::string_view(value.get_string());
          return absl::OkStatus();
        }));
    if (!document.root().at_end()) return Invalid("more text follows its JSON");
    document_.reset();
    return absl::OkStatus();
  } catch (const simdjson::simdjson_error& error) {
    return Invalid("the body is not an inference's JSON",
                   last_key_.empty() ? "" : ", at or after " + Quote(last_key_), ": ",
                   Explain(error.error()));
  }

  std::vector<Described> inputs;
  std::vector<Described> outputs;

 private:
  // simdjson's own words are for those who know its insides.
  std::string Explain(simdjson::error_code code) const {
    constexpr std::pair<std::string_view, const char*> kExpected[] = {
        {"id", "a string"},
        {"name", "a string"},
        {"datatype", "a string"},
        {"shape", "an array of integers"},
        {"data", "an array"},
        {"inputs", "an array of objects"},
        {"outputs", "an array of objects"},
        {"parameters", "an object"},
        {"timeout", "an integer"},
        {"binary_data_size", "an integer"},
        {"binary_data", "true or false"},
        {"binary_data_output", "true or false"}};
    if (code == simdjson::UTF8_ERROR) return "it is not UTF-8";
    if (code == simdjson::STRING_ERROR) return "a string has a bad escape";
    if (code == simdjson::UNESCAPED_CHARS)
      return "a string has a line break or another control character";
    for (const auto& [key, expected] : kExpected) {
      if (key == last_key_ && (code == simdjson::INCORRECT_TYPE || code == simdjson::NUMBER_ERROR))
        return absl::StrCat("expected ", expected);
    }
    return kBadSyntax;
  }

  // A member that is null counts as absent.
  template <typename Take>
  absl::Status ForEachMember(json::object object, Take take) {
    for (json::field member : object) {
      const std::string_view key = member.unescaped_key();
      last_key_ = key;
      if (!member.value().raw_json_token().starts_with("null"))
        FENC_RETURN_IF_ERROR(take(key, member.value()));
    }
    return absl::OkStatus();
  }

  absl::Status Skip(json::value value, int depth) {
    if (depth > kMaxDepth) return Invalid("its JSON is nested more than ", kMaxDepth, " deep");
    const std::string_view token = value.raw_json_token();
    if (token.starts_with('{')) {
      return ForEachMember(value.get_object(), [&](std::string_view, json::value each) {
        return Skip(each, depth + 1);
      });
    }
    if (!token.starts_with('[')) return absl::OkStatus();
    for (json::value each : value.get_array()) FENC_RETURN_IF_ERROR(Skip(each, depth + 1));
    return absl::OkStatus();
  }

  absl::Status ReadParameters(json::value parameters) {
    return ForEachMember(parameters.get_object(), [&](std::string_view key, json::value value) {
      if (key == "timeout") return decoded_.SetQueueTimeout(value.get_int64());
      if (key == "binary_data_output") {
        form_.all_binary = value.get_bool();
      } else if (key == kFingerprint) {
        decoded_.wants_fingerprint = value.get_bool();
      } else {
        return Skip(value, 2);
      }
      return absl::OkStatus();
    });
  }

  absl::Status ReadParameter(std::string_view key, json::value value, Described& tensor) {
    if (key == kRegionName) return Unsupported("shared memory is offered over gRPC alone");
    if (key == "classification") return Unsupported("classification is not supported");
    if (key == "binary_data_size") {
      tensor.binary_size = value.get_int64();
    } else if (key == "binary_data") {
      tensor.as_binary = value.get_bool();
    } else if (key == kTextOffsets) {
      tensor.as_offsets = value.get_bool();
    } else {
      return Skip(value, 4);
    }
    return absl::OkStatus();
  }

  absl::Status ReadMember(std::string_view key, json::value value, Described& tensor) {
    if (key == "name") {
      tensor.name = std::string_view(value.get_string());
    } else if (key == "datatype") {
      tensor.datatype = std::string_view(value.get_string());
    } else if (key == "data") {
      tensor.data = value.get_array().raw_json();
    } else if (key == "shape") {
      Shape& shape = tensor.shape.emplace();
      for (json::value size : value.get_array()) {
        if (shape.size() == kMaxRank) return Invalid("a shape has more than ", kMaxRank, " sizes");
        shape.push_back(size.get_int64());
      }
    } else if (key == "parameters") {
      return ForEachMember(value.get_object(), [&](std::string_view name, json::value each) {
        return ReadParameter(name, each, tensor);
      });
    } else {
      return Skip(value, 3);
    }
    return absl::OkStatus();
  }

  absl::Status ReadTensors(json::value list, std::vector<Described>& tensors) {
    for (json::value each : list.get_array()) {
      if (tensors.size() == kMaxTensors) return Invalid("it lists over ", kMaxTensors, " tensors");
      Described& tensor = tensors.emplace_back();
      const auto read = [&](std::string_view key, json::value value) {
        return ReadMember(key, value, tensor);
      };
      FENC_RETURN_IF_ERROR(ForEachMember(each.get_object(), read));
      if (tensor.name.empty()) return Invalid("one of its tensors has no name");
    }
    return absl::OkStatus();
  }

  Decoded& decoded_;
  ReplyForm& form_;
  std::optional<JsonDocument> document_;
  std::string_view last_key_;  // In the document's memory.
};

// `binary` and `room` are the bytes and the memory that no input has taken yet.
absl::Status ReadData(const Described& given, const CallInput& input, std::string_view& binary,
                      std::span<std::byte>& room, RequestReader& reader) {
  if (given.data.has_value() == given.binary_size.has_value())
    return Invalid("it needs either data or the parameter binary_data_size");
  if (given.as_offsets && (given.data || input.type.dtype != DataType::kBytes))
    return Invalid(kTextOffsets, " is for BYTES that are binary data");
  if (given.binary_size) {
    const int64_t size = *given.binary_size;
    if (size < 0 || size > std::ssize(binary)) {
      return Invalid("its binary_data_size is ", size, ", but ", binary.size(),
                     " bytes are left after the JSON, whose size ", kJsonLengthHeader, " gives");
    }
    return reader.SetRaw(input, {std::exchange(binary, binary.substr(size)).substr(0, size)},
                         given.as_offsets);
  }
  const auto text_bytes = std::ssize(*given.data);
  if (const int64_t size = Product(input.type.shape); size > text_bytes / 2)
    return Invalid(ToString(input.type), " needs ", size, " values, got fewer");
  const bool is_text = input.type.dtype == DataType::kBytes;
  FENC_RETURN_IF_ERROR(reader.Reserve(is_text ? 4 * input.bytes + text_bytes : input.bytes));
  Decoded& decoded = reader.decoded();
  if (is_text) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer texts,
                          ReadJsonStrings(*given.data, input.type, decoded.bytes));
    return reader.SetElements(input, decoded.buffers.emplace_back(texts).data());
  }
  // A row's many small inputs share one allocation.
  constexpr int64_t kLeastBytes = 1000;
  const int64_t bytes = RoundUp(std::max<int64_t>(input.bytes, 1), sizeof(int64_t));
  if (bytes > std::ssize(room)) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer more,
                          HostBuffer::Allocate(std::max(bytes, kLeastBytes)));
    room = {decoded.buffers.emplace_back(more).data(), static_cast<size_t>(more.size())};
  }
  void* const elements = std::exchange(room, room.subspan(bytes)).data();
  FENC_RETURN_IF_ERROR(ReadJsonNumbers(*given.data, input.type, elements));
  return reader.SetElements(input, elements);
}

// As in Triton, the body is the model's only input: one string, or numbers whose count fixes the
// one size that is free.
absl::Status ReadBareBody(std::string_view body, RequestReader& reader) {
  const std::span<const TensorInfo> inputs = reader.model().model.inputs();
  if (inputs.size() != 1)
    return Invalid("a body with no JSON is for a model with one input, not ", inputs.size());
  const DataType type = inputs[0].type.dtype;
  Shape shape = inputs[0].type.any_rank ? Shape{kFreeDim} : inputs[0].type.shape;
  const auto free = std::ranges::find(shape, kFreeDim);
  if (std::ranges::count(shape, kFreeDim) > 1)
    return Invalid("its input is ", ToString(inputs[0].type), ", so JSON must give the shape");
  if (free != shape.end()) {
    *free = 1;
    if (type != DataType::kBytes)
      *free = std::ssize(body) / std::max<int64_t>(Product(shape) * SizeOf(type), 1);
  }
  FENC_ASSIGN_OR_RETURN(const CallInput input,
                        reader.AddInput(inputs[0].name, NameOf(type), shape));
  if (type != DataType::kBytes) return reader.SetRaw(input, {body});
  const HostBuffer& length = reader.decoded().buffers.emplace_back(
      HostBuffer::Of(std::vector{static_cast<uint32_t>(body.size())}));
  return reader.SetRaw(input, {{length.data<char>(), kTextHeaderBytes}, body});
}

// The commonest mistakes are to post a file's name, a photograph or UTF-16.
absl::Status CheckStart(std::string_view text, const ServedModel& model) {
  const std::string_view start =
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf"));
  const bool is_wide =
      text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || text.starts_with({"{\0", 2});
  if (is_wide) return Invalid("the body is UTF-16; save its JSON as UTF-8");
  if (start.starts_with('{')) return absl::OkStatus();
  if (!model.plan().image_maps.empty())
    return Invalid("the body is not JSON; for a photograph, send \"Content-Type: image/jpeg\"");
  return Invalid("the body is not a JSON object; it starts with ", Quote(start.substr(0, 20)));
}

}  // namespace

absl::Status Decode(const HttpRequest& request, RequestReader& reader, ReplyForm& form) {
  std::string_view body = request.body;
  if (IsInflatable(request.content_encoding)) {
    const auto reserve = [&](int64_t bytes) { return reader.Reserve(bytes); };
    FENC_ASSIGN_OR_RETURN(const HostBuffer inflated,
                          Inflate(body, reader.options().max_request_bytes, reserve));
    body = {reader.decoded().buffers.emplace_back(inflated).data<char>(),
            static_cast<size_t>(inflated.size())};
  }
  size_t json_bytes = body.size();
  const bool says_length = !request.json_length.empty();
  if (says_length &&
      (!absl::SimpleAtoi(request.json_length, &json_bytes) || json_bytes > body.size())) {
    return Invalid(kJsonLengthHeader, " is ", Quote(request.json_length), "; expected 0 to ",
                   body.size(), ", the body's size");
  }
  form.all_binary = says_length && json_bytes == 0;
  if (form.all_binary) return ReadBareBody(body, reader);
  if (!says_length && absl::StartsWithIgnoreCase(request.content_type, "image/")) {
    if (reader.model().plan().image_maps.empty()) return Invalid("it takes no image files");
    return ReadBareBody(body, reader);
  }

  FENC_RETURN_IF_ERROR(CheckStart(body.substr(0, json_bytes), reader.model()));
  FENC_RETURN_IF_ERROR(reader.Reserve(static_cast<int64_t>(json_bytes) * kParserBytesPerByte));
  HeadReader head(reader, form);
  FENC_RETURN_IF_ERROR(head.Read(body.substr(0, json_bytes)));
  for (const Described& output : head.outputs) {
    FENC_RETURN_IF_ERROR(reader.AddOutput(output.name, std::nullopt));
    form.binary.push_back(output.as_binary);
  }
  std::string_view binary = body.substr(json_bytes);
  std::span<std::byte> room;
  for (const Described& given : head.inputs) {
    if (!given.shape) return Invalid("input ", Quote(given.name), " has no shape");
    if (given.datatype.empty()) return Invalid("input ", Quote(given.name), " has no datatype");
    FENC_ASSIGN_OR_RETURN(const CallInput input,
                          reader.AddInput(given.name, given.datatype, *given.shape));
    if (const absl::Status read = ReadData(given, input, binary, room, reader); !read.ok())
      return Annotate(read, "input ", Quote(given.name));
  }
  if (binary.empty()) return absl::OkStatus();
  return Invalid("the body has ", binary.size(), " bytes that no binary_data_size accounts for");
}

}  // namespace fenc
