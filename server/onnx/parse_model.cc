#include "server/onnx/parse_model.h"

#include <optional>
#include <span>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "kernels/core/status_macros.h"
#include "kernels/core/text.h"

namespace fenc {
namespace {

using Bytes = std::span<const uint8_t>;
using Reader = google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr uint32_t TagOf(int field, Wire::WireType type = Wire::WIRETYPE_LENGTH_DELIMITED) {
  return field << 3 | type;
}

// Offers each field to take(tag, reader), which reads it and says whether it was well formed,
// or returns nothing. Protobuf merges the fields that are left into `message`.
template <typename Take>
bool Merge(Bytes bytes, google::protobuf::MessageLite& message, Take&& take) {
  const auto merge_range = [&](int begin, int end) {
    if (begin == end) return true;
    Reader range(bytes.data() + begin, end - begin);
    return message.MergeFromCodedStream(&range) && range.ConsumedEntireMessage();
  };
  const auto size = static_cast<int>(bytes.size());
  Reader reader(bytes.data(), size);
  int unmerged = 0;
  for (int start = 0; start < size; start = reader.CurrentPosition()) {
    const uint32_t tag = reader.ReadTag();
    const std::optional<bool> taken = take(tag, reader);
    if (!taken) {
      if (!Wire::SkipField(&reader, tag)) return false;
    } else if (*taken && merge_range(unmerged, start)) {
      unmerged = reader.CurrentPosition();
    } else {
      return false;
    }
  }
  return merge_range(unmerged, size);
}

// Calls visit(bytes) with the length-prefixed field of `bytes` that the reader is at.
template <typename Visit>
bool VisitField(Bytes bytes, Reader& reader, Visit&& visit) {
  int size = 0;
  if (!reader.ReadVarintSizeAsInt(&size)) return false;
  const int start = reader.CurrentPosition();
  return reader.Skip(size) && visit(bytes.subspan(start, size));
}

// Merges all but the submessages of one field, which go to visit(bytes).
template <typename Visit>
bool MergeExcept(int field, Bytes bytes, google::protobuf::MessageLite& message, Visit&& visit) {
  return Merge(bytes, message, [&](uint32_t tag, Reader& reader) -> std::optional<bool> {
    if (tag != TagOf(field)) return std::nullopt;
    return VisitField(bytes, reader, visit);
  });
}

class ListTaker {
 public:
  explicit ListTaker(ParsedModel& model) : model_(model) {}

  const absl::Status& status() const { return status_; }

  bool MergeAttribute(Bytes bytes, onnx::AttributeProto& attribute) {
    constexpr int kInts = onnx::AttributeProto::kIntsFieldNumber;
    HostBuffer words;
    int64_t count = 0;
    const auto read_int = [&](Reader& reader) {
      // Room for the most that could follow, as pages that are never touched cost nothing.
      if (count == 0 && !Allocate(std::ssize(bytes) * 8, words)) return false;
      return reader.ReadVarint64(words.data<uint64_t>() + count++);
    };
    const auto read_packed = [&](Bytes packed) {
      Reader reader(packed.data(), static_cast<int>(packed.size()));
      while (reader.CurrentPosition() < std::ssize(packed)) {
        if (!read_int(reader)) return false;
      }
      return true;
    };
    HostBuffer texts;
    int64_t text_count = 0;
    char* next_text = nullptr;
    const auto read_text = [&](Bytes text) {
      // A string takes two bytes or more in the file. Here it takes a pointer, and two bytes more.
      if (text_count == 0) {
        if (!Allocate(std::ssize(bytes) * 6, texts)) return false;
        next_text = texts.data<char>() + bytes.size() * 4;
      }
      texts.data<Text>()[text_count++] = next_text;
      next_text = WriteText({reinterpret_cast<const char*>(text.data()), text.size()}, next_text);
      return true;
    };
    const bool ok =
        Merge(bytes, attribute, [&](uint32_t tag, Reader& reader) -> std::optional<bool> {
          if (tag == TagOf(kInts, Wire::WIRETYPE_VARINT)) return read_int(reader);
          if (tag == TagOf(kInts)) return VisitField(bytes, reader, read_packed);
          if (tag == TagOf(onnx::AttributeProto::kStringsFieldNumber))
            return VisitField(bytes, reader, read_text);
          return std::nullopt;
        });
    if (attribute.type() == onnx::AttributeProto::INTS) {
      model_.lists[&attribute] = {{DType::kInt64, {count}}, words.Part(0, count * 8)};
    } else if (attribute.type() == onnx::AttributeProto::STRINGS) {
      model_.lists[&attribute] = {{DType::kString, {text_count}}, texts.Part(0, text_count * 8)};
    }
    return ok;
  }

 private:
  bool Allocate(int64_t bytes, HostBuffer& buffer) {
    const absl::StatusOr<HostBuffer> made = HostBuffer::Allocate(bytes);
    status_ = made.status();
    buffer = made.value_or(HostBuffer());
    return made.ok();
  }

  ParsedModel& model_;
  absl::Status status_;
};

}  // namespace

absl::Status ParseModel(const HostBuffer& bytes, ParsedModel& model) {
  ListTaker taker(model);
  const auto merge_node = [&](Bytes node_bytes) {
    onnx::NodeProto& node = *model.proto.mutable_graph()->add_node();
    return MergeExcept(
        onnx::NodeProto::kAttributeFieldNumber, node_bytes, node,
        [&](Bytes attribute) { return taker.MergeAttribute(attribute, *node.add_attribute()); });
  };
  const auto merge_graph = [&](Bytes graph) {
    return MergeExcept(onnx::GraphProto::kNodeFieldNumber, graph, *model.proto.mutable_graph(),
                       merge_node);
  };
  const bool ok = MergeExcept(onnx::ModelProto::kGraphFieldNumber,
                              {bytes.data<uint8_t>(), static_cast<size_t>(bytes.size())},
                              model.proto, merge_graph);
  FENC_RETURN_IF_ERROR(taker.status());
  return ok && model.proto.has_graph() ? absl::OkStatus() : absl::DataLossError("malformed");
}

}  // namespace fenc
