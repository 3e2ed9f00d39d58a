#include "server/grpc/message_counts.h"

#include <algorithm>
#include <string>

#include <google/protobuf/wire_format_lite.h>

#include "base/status.h"

namespace fenc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using Contents = inference::InferTensorContents;
using InferRequest = inference::ModelInferRequest;

// An object is any field but a typed number. It takes this much memory, however few bytes it has on
// the wire.
constexpr int kObjectBytes = 128;
constexpr int kMaxObjects = 1 << 22;

// Of one value of a field of numbers, once it is parsed.
int BytesOf(const FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return 1;
    case FieldDescriptor::CPPTYPE_INT32:
    case FieldDescriptor::CPPTYPE_UINT32:
    case FieldDescriptor::CPPTYPE_FLOAT:
      return 4;
    default:
      return 8;
  }
}

class Counter {
 public:
  Counter(CodedInputStream& scan, InferRequest& names) : scan_(scan), names_(names) {}

  // False if the message is malformed, or has too many objects. Groups, which this schema lacks,
  // count as malformed, since they would hide their fields.
  bool CountMessage(const Descriptor& type) {
    for (uint32_t tag = scan_.ReadTag(); tag != 0; tag = scan_.ReadTag()) {
      if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_START_GROUP) return false;
      if (!CountField(type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag)), tag) ||
          objects_ > kMaxObjects)
        return false;
    }
    return true;
  }

  MessageCounts Finish() && {
    counts_.parsed_bytes += objects_ * kObjectBytes;
    return std::move(counts_);
  }

 private:
  bool CountField(const FieldDescriptor* field, uint32_t tag) {
    ++objects_;
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED)
      return WireFormatLite::SkipField(&scan_, tag);
    int length = 0;
    if (!scan_.ReadVarintSizeAsInt(&length)) return false;
    if (field != nullptr && field->is_packable()) return CountPacked(*field, length);
    if (field == nullptr || field->message_type() == nullptr) {
      counts_.parsed_bytes += int64_t{2} * length;  // A string is copied again when it is decoded.
      std::string* const name = NameIn(field);
      return name != nullptr ? scan_.ReadString(name, length) : scan_.Skip(length);
    }
    if (field->message_type() == InferRequest::InferInputTensor::descriptor())
      counts_.inputs.emplace_back();
    const CodedInputStream::Limit outer = scan_.PushLimit(length);
    const bool counted = CountMessage(*field->message_type());
    scan_.PopLimit(outer);
    return counted;
  }

  bool CountPacked(const FieldDescriptor& field, int length) {
    const bool is_fixed =
        field.type() == FieldDescriptor::TYPE_FLOAT || field.type() == FieldDescriptor::TYPE_DOUBLE;
    int count = is_fixed ? length / BytesOf(field) : 0;
    if (is_fixed ? !scan_.Skip(length) : !CountVarints(length, count)) return false;
    if (field.containing_type() != Contents::descriptor()) {
      objects_ += count;  // A shape.
      return true;
    }
    counts_.inputs.back()[field.number()] += count;
    // int_contents and uint_contents also carry INT8 and UINT8, which are narrowed into a copy.
    const bool may_narrow = BytesOf(field) == 4 && !is_fixed;
    counts_.min_tensor_bytes += int64_t{count} * (may_narrow ? 1 : BytesOf(field));
    counts_.parsed_bytes += int64_t{count} * (BytesOf(field) + (may_narrow ? 2 : 0));
    return true;
  }

  // Only a varint's last byte is below 128.
  bool CountVarints(int length, int& count) {
    while (length > 0) {
      const void* data = nullptr;
      int size = 0;
      if (!scan_.GetDirectBufferPointer(&data, &size)) return false;
      size = std::min(size, length);
      const auto* bytes = static_cast<const uint8_t*>(data);
      count += static_cast<int>(std::count_if(bytes, bytes + size, [](int b) { return b < 128; }));
      if (!scan_.Skip(size)) return false;
      length -= size;
    }
    return true;
  }

  std::string* NameIn(const FieldDescriptor* field) {
    if (field == nullptr || field->containing_type() != InferRequest::descriptor()) return nullptr;
    switch (field->number()) {
      case InferRequest::kModelNameFieldNumber:
        return names_.mutable_model_name();
      case InferRequest::kModelVersionFieldNumber:
        return names_.mutable_model_version();
      case InferRequest::kIdFieldNumber:
        return names_.mutable_id();
      default:
        return nullptr;
    }
  }

  CodedInputStream& scan_;
  InferRequest& names_;
  MessageCounts counts_;
  int64_t objects_ = 0;
};

}  // namespace

void MessageCounts::MakeRoomIn(InferRequest& request) const {
  for (const TypedCounts& counts : inputs) {
    Contents& contents = *request.add_inputs()->mutable_contents();
    contents.mutable_bool_contents()->Reserve(counts[Contents::kBoolContentsFieldNumber]);
    contents.mutable_int_contents()->Reserve(counts[Contents::kIntContentsFieldNumber]);
    contents.mutable_int64_contents()->Reserve(counts[Contents::kInt64ContentsFieldNumber]);
    contents.mutable_uint_contents()->Reserve(counts[Contents::kUintContentsFieldNumber]);
    contents.mutable_uint64_contents()->Reserve(counts[Contents::kUint64ContentsFieldNumber]);
    contents.mutable_fp32_contents()->Reserve(counts[Contents::kFp32ContentsFieldNumber]);
    contents.mutable_fp64_contents()->Reserve(counts[Contents::kFp64ContentsFieldNumber]);
  }
}

absl::StatusOr<MessageCounts> CountMessage(CodedInputStream& message, InferRequest& names) {
  Counter counter(message, names);
  if (counter.CountMessage(*InferRequest::descriptor())) return std::move(counter).Finish();
  return Invalid("the request is malformed, or has more than ", kMaxObjects,
                 " typed strings and other fields; use raw_input_contents");
}

}  // namespace fenc
