#include "engine/onnx/parse_model.h"

#include <initializer_list>
#include <string_view>

#include "base/status.h"
#include "base/text.h"
#include "engine/graph/image_settings.h"
#include "engine/onnx/wire_fields.h"

namespace fenc {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::RepeatedField;
using wire::Bytes;
using wire::Field;
using wire::ForEachField;
using wire::kVarint;
using wire::Tag;

// Something that a model may have only so many of, in all.
struct Quota {
  const char* what;
  int64_t most;
  int64_t bytes_each;  // Parsed, and then imported into a Graph.
  int64_t used = 0;
};

// The size of a list of strings.
struct TextCount {
  void Add(const Field& field, int number) {
    if (field.tag != Tag(number)) return;
    ++strings;
    bytes += std::ssize(field.payload);
  }

  int64_t strings = 0;
  int64_t bytes = 0;
};

// Each method returns false on a malformed message, or on a refusal, which status() then holds.
class Parser {
 public:
  Parser(ParsedModel& model, const AdmitBytes& admit, int64_t file_bytes)
      : model_(model), admit_(admit), bytes_(file_bytes) {}

  const absl::Status& status() const { return status_; }

  bool ParseModel(Bytes bytes) {
    using Proto = onnx::ModelProto;
    return ParseOpsets(bytes, model_.proto) &&
           Count(bytes, Proto::kFunctionsFieldNumber, functions_) &&
           ForEachField(bytes, [&](const Field& field) {
             switch (field.tag) {
               case Tag(Proto::kIrVersionFieldNumber, kVarint):
                 return Keep(field, model_.proto, {field.tag});
               case Tag(Proto::kGraphFieldNumber):
                 return ParseGraph(field.payload, *model_.proto.mutable_graph());
               case Tag(Proto::kMetadataPropsFieldNumber):
                 return ParseMetadata(field.payload);
               case Tag(Proto::kFunctionsFieldNumber):
                 return ParseFunction(field.payload, *model_.proto.add_functions());
               default:
                 return true;
             }
           });
  }

 private:
  template <typename Proto>
  bool ParseOpsets(Bytes bytes, Proto& owner) {
    using Opset = onnx::OperatorSetIdProto;
    return Count(bytes, Proto::kOpsetImportFieldNumber, opsets_) &&
           ForEachMessage(bytes, Proto::kOpsetImportFieldNumber, [&](Bytes opset) {
             return KeepAll(
                 opset, *owner.add_opset_import(),
                 {Tag(Opset::kDomainFieldNumber), Tag(Opset::kVersionFieldNumber, kVarint)});
           });
  }

  bool ParseFunction(Bytes bytes, onnx::FunctionProto& function) {
    using Proto = onnx::FunctionProto;
    return ParseOpsets(bytes, function) && Count(bytes, Proto::kNodeFieldNumber, nodes_) &&
           Count(bytes, Proto::kInputFieldNumber, operands_) &&
           Count(bytes, Proto::kOutputFieldNumber, operands_) &&
           Count(bytes, Proto::kAttributeProtoFieldNumber, attributes_) &&
           ForEachField(bytes, [&](const Field& field) {
             if (field.tag == Tag(Proto::kNodeFieldNumber))
               return ParseNode(field.payload, *function.add_node());
             if (field.tag == Tag(Proto::kAttributeProtoFieldNumber))
               return ParseAttribute(field.payload, *function.add_attribute_proto());
             return Keep(field, function,
                         {Tag(Proto::kInputFieldNumber), Tag(Proto::kOutputFieldNumber),
                          Tag(Proto::kNameFieldNumber), Tag(Proto::kDomainFieldNumber),
                          Tag(Proto::kOverloadFieldNumber)});
           });
  }

  bool ParseSubgraph(Bytes bytes, onnx::GraphProto& graph) {
    constexpr int kMaxDepth = 16;
    if (depth_ == kMaxDepth)
      return Check(Invalid("its subgraphs are nested more than ", kMaxDepth, " deep"));
    ++depth_;
    const bool ok = Take(kGraphBytes) && ParseGraph(bytes, graph);
    --depth_;
    return ok;
  }

  // Only fenc's own entries are kept, and nothing in the others can refuse a model.
  bool ParseMetadata(Bytes bytes) {
    using Proto = onnx::StringStringEntryProto;
    bool is_ours = false;
    ForEachMessage(bytes, Proto::kKeyFieldNumber,
                   [&](Bytes key) { return is_ours = AsText(key).starts_with(kMetadataPrefix); });
    // A name of one letter takes four bytes here, and over 100 once it is parsed.
    return !is_ours || (Use(1, entries_) && Take(32 * std::ssize(bytes)) &&
                        KeepAll(bytes, *model_.proto.add_metadata_props(),
                                {Tag(Proto::kKeyFieldNumber), Tag(Proto::kValueFieldNumber)}));
  }

  bool ParseGraph(Bytes bytes, onnx::GraphProto& graph) {
    using Proto = onnx::GraphProto;
    return Count(bytes, Proto::kNodeFieldNumber, nodes_) &&
           Count(bytes, Proto::kInitializerFieldNumber, initializers_) &&
           Count(bytes, Proto::kInputFieldNumber, inputs_) &&
           Count(bytes, Proto::kOutputFieldNumber, outputs_) &&
           ForEachField(bytes, [&](const Field& field) {
             switch (field.tag) {
               case Tag(Proto::kNodeFieldNumber):
                 return ParseNode(field.payload, *graph.add_node());
               case Tag(Proto::kInitializerFieldNumber):
                 return ParseTensor(field.payload, *graph.add_initializer());
               case Tag(Proto::kInputFieldNumber):
                 return ParsePort(field.payload, *graph.add_input());
               case Tag(Proto::kOutputFieldNumber):
                 return ParsePort(field.payload, *graph.add_output());
               case Tag(Proto::kSparseInitializerFieldNumber):
                 return Check(Unsupported("sparse initializers are not supported"));
               default:
                 return true;
             }
           });
  }

  bool ParseNode(Bytes bytes, onnx::NodeProto& node) {
    using Proto = onnx::NodeProto;
    return Count(bytes, Proto::kInputFieldNumber, operands_) &&
           Count(bytes, Proto::kOutputFieldNumber, operands_) &&
           Count(bytes, Proto::kAttributeFieldNumber, attributes_) &&
           ForEachField(bytes, [&](const Field& field) {
             if (field.tag == Tag(Proto::kAttributeFieldNumber))
               return ParseAttribute(field.payload, *node.add_attribute());
             return Keep(field, node,
                         {Tag(Proto::kInputFieldNumber), Tag(Proto::kOutputFieldNumber),
                          Tag(Proto::kNameFieldNumber), Tag(Proto::kOpTypeFieldNumber),
                          Tag(Proto::kDomainFieldNumber), Tag(Proto::kOverloadFieldNumber)});
           });
  }

  bool ParseAttribute(Bytes bytes, onnx::AttributeProto& attribute) {
    using Proto = onnx::AttributeProto;
    int64_t ints = 0;
    int64_t floats = 0;
    TextCount texts;
    const bool ok = ForEachField(bytes, [&](const Field& field) {
      ints += wire::CountNumbers<int64_t>(field, Proto::kIntsFieldNumber);
      floats += wire::CountNumbers<float>(field, Proto::kFloatsFieldNumber);
      texts.Add(field, Proto::kStringsFieldNumber);
      switch (field.tag) {
        case Tag(Proto::kTFieldNumber):
          return ParseTensor(field.payload, *attribute.mutable_t());
        case Tag(Proto::kGFieldNumber):
          return ParseSubgraph(field.payload, *attribute.mutable_g());
        case Tag(Proto::kTypeFieldNumber, kVarint):
          if (const auto type = static_cast<int>(field.integer); Proto::AttributeType_IsValid(type))
            attribute.set_type(static_cast<Proto::AttributeType>(type));
          return true;
        case Tag(Proto::kNameFieldNumber):
        case Tag(Proto::kRefAttrNameFieldNumber):
        case Tag(Proto::kFFieldNumber, wire::kFixed32):
        case Tag(Proto::kIFieldNumber, kVarint):
        case Tag(Proto::kSFieldNumber):
          return Keep(field, attribute, {field.tag});
        default:
          return true;
      }
    });
    if (!ok) return false;
    switch (attribute.type()) {
      case Proto::INTS:
        return ReadList<int64_t>(bytes, Proto::kIntsFieldNumber, {DataType::kInt64, {ints}},
                                 attribute);
      case Proto::FLOATS:
        return ReadList<float>(bytes, Proto::kFloatsFieldNumber, {DataType::kFp32, {floats}},
                               attribute);
      case Proto::STRINGS:
        return ReadTexts(bytes, Proto::kStringsFieldNumber, texts, attribute);
      default:
        return true;
    }
  }

  bool ParseTensor(Bytes bytes, onnx::TensorProto& tensor) {
    using Proto = onnx::TensorProto;
    using Entry = onnx::StringStringEntryProto;
    if (!Take(kTensorBytes) || !Count(bytes, Proto::kExternalDataFieldNumber, entries_))
      return false;
    int64_t dims = 0;
    int64_t floats = 0;
    int64_t doubles = 0;
    int64_t int32s = 0;
    int64_t int64s = 0;
    int64_t uint64s = 0;
    TextCount texts;
    const bool ok = ForEachField(bytes, [&](const Field& field) {
      dims += wire::CountNumbers<int64_t>(field, Proto::kDimsFieldNumber);
      floats += wire::CountNumbers<float>(field, Proto::kFloatDataFieldNumber);
      doubles += wire::CountNumbers<double>(field, Proto::kDoubleDataFieldNumber);
      int32s += wire::CountNumbers<int32_t>(field, Proto::kInt32DataFieldNumber);
      int64s += wire::CountNumbers<int64_t>(field, Proto::kInt64DataFieldNumber);
      uint64s += wire::CountNumbers<uint64_t>(field, Proto::kUint64DataFieldNumber);
      texts.Add(field, Proto::kStringDataFieldNumber);
      switch (field.tag) {
        case Tag(Proto::kExternalDataFieldNumber):
          return KeepAll(field.payload, *tensor.add_external_data(),
                         {Tag(Entry::kKeyFieldNumber), Tag(Entry::kValueFieldNumber)});
        case Tag(Proto::kDataLocationFieldNumber, kVarint):
          tensor.set_data_location(field.integer == Proto::EXTERNAL ? Proto::EXTERNAL
                                                                    : Proto::DEFAULT);
          return true;
        case Tag(Proto::kRawDataFieldNumber):
          if (!Take(std::ssize(field.payload))) return false;
          tensor.set_raw_data(AsText(field.payload));
          return true;
        default:
          return Keep(field, tensor,
                      {Tag(Proto::kNameFieldNumber), Tag(Proto::kDataTypeFieldNumber, kVarint)});
      }
    });
    return ok && Use(dims, dimensions_) &&
           Append(bytes, Proto::kDimsFieldNumber, dims, *tensor.mutable_dims()) &&
           Append(bytes, Proto::kFloatDataFieldNumber, floats, *tensor.mutable_float_data()) &&
           Append(bytes, Proto::kDoubleDataFieldNumber, doubles, *tensor.mutable_double_data()) &&
           Append(bytes, Proto::kInt32DataFieldNumber, int32s, *tensor.mutable_int32_data()) &&
           Append(bytes, Proto::kInt64DataFieldNumber, int64s, *tensor.mutable_int64_data()) &&
           Append(bytes, Proto::kUint64DataFieldNumber, uint64s, *tensor.mutable_uint64_data()) &&
           (tensor.data_type() != Proto::STRING ||
            ReadTexts(bytes, Proto::kStringDataFieldNumber, texts, tensor));
  }

  // An input or output of a graph. A type that is no tensor's, or sequence of them, is left empty.
  bool ParsePort(Bytes bytes, onnx::ValueInfoProto& port) {
    using Proto = onnx::ValueInfoProto;
    using Type = onnx::TypeProto;
    const auto parse_tensor = [&](Bytes type, Type& parsed) {
      return ForEachMessage(type, Type::kTensorTypeFieldNumber, [&](Bytes tensor) {
        return ParseTensorType(tensor, *parsed.mutable_tensor_type());
      });
    };
    const auto parse_sequence = [&](Bytes sequence) {
      return ForEachMessage(sequence, Type::Sequence::kElemTypeFieldNumber, [&](Bytes type) {
        return parse_tensor(type,
                            *port.mutable_type()->mutable_sequence_type()->mutable_elem_type());
      });
    };
    return KeepAll(bytes, port, {Tag(Proto::kNameFieldNumber)}) &&
           ForEachMessage(bytes, Proto::kTypeFieldNumber, [&](Bytes type) {
             return parse_tensor(type, *port.mutable_type()) &&
                    ForEachMessage(type, Type::kSequenceTypeFieldNumber, parse_sequence);
           });
  }

  bool ParseTensorType(Bytes bytes, onnx::TypeProto::Tensor& type) {
    using Proto = onnx::TypeProto::Tensor;
    using ShapeProto = onnx::TensorShapeProto;
    return KeepAll(bytes, type, {Tag(Proto::kElemTypeFieldNumber, kVarint)}) &&
           ForEachMessage(bytes, Proto::kShapeFieldNumber, [&](Bytes shape_bytes) {
             ShapeProto& shape = *type.mutable_shape();
             return Count(shape_bytes, ShapeProto::kDimFieldNumber, dimensions_) &&
                    ForEachMessage(shape_bytes, ShapeProto::kDimFieldNumber, [&](Bytes dim) {
                      return KeepAll(dim, *shape.add_dim(),
                                     {Tag(ShapeProto::Dimension::kDimValueFieldNumber, kVarint),
                                      Tag(ShapeProto::Dimension::kDimParamFieldNumber)});
                    });
           });
  }

  template <typename Visit>
  static bool ForEachMessage(Bytes bytes, int number, Visit&& visit) {
    return ForEachField(bytes, [&](const Field& field) {
      return field.tag != Tag(number) || visit(field.payload);
    });
  }

  static std::string_view AsText(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  // Has protobuf parse the field into the message, if it has one of these tags. They must be those
  // of numbers or strings. A string is copied once more on its way into the Graph.
  bool Keep(const Field& field, MessageLite& message, std::initializer_list<uint64_t> tags) {
    if (std::ranges::find(tags, field.tag) == tags.end()) return true;
    return Take(2 * std::ssize(field.payload)) && message.MergeFromString(AsText(field.whole));
  }

  bool KeepAll(Bytes bytes, MessageLite& message, std::initializer_list<uint64_t> tags) {
    return ForEachField(bytes, [&](const Field& field) { return Keep(field, message, tags); });
  }

  template <typename T>
  static bool ReadNumbers(Bytes bytes, int number, T* next) {
    return ForEachField(bytes,
                        [&](const Field& field) { return wire::ReadNumbers(field, number, next); });
  }

  template <typename T>
  bool Append(Bytes bytes, int number, int64_t count, RepeatedField<T>& list) {
    if (count == 0) return true;
    if (!Take(count * int64_t{sizeof(T)})) return false;
    list.Reserve(list.size() + static_cast<int>(count));
    return ReadNumbers(bytes, number, list.AddNAlreadyReserved(static_cast<int>(count)));
  }

  template <typename T>
  bool ReadList(Bytes bytes, int number, const TensorType& type, const MessageLite& owner) {
    Literal& list = model_.lists[&owner] = {type};
    return Allocate(list.size() * int64_t{sizeof(T)}, list.data) &&
           ReadNumbers(bytes, number, list.data.data<T>());
  }

  // One buffer holds the pointers, and then what they point to.
  bool ReadTexts(Bytes bytes, int number, TextCount count, const MessageLite& owner) {
    const int64_t pointer_bytes = count.strings * int64_t{sizeof(Text)};
    HostBuffer buffer;
    if (!Allocate(pointer_bytes + count.strings * kTextHeaderBytes + count.bytes, buffer))
      return false;
    model_.lists[&owner] = {{DataType::kBytes, {count.strings}}, buffer.Part(0, pointer_bytes)};
    Text* pointer = buffer.data<Text>();
    char* next = buffer.data<char>() + pointer_bytes;
    return ForEachMessage(bytes, number, [&](Bytes text) {
      *pointer++ = next;
      next = WriteText(AsText(text), next);
      return true;
    });
  }

  bool Allocate(int64_t bytes, HostBuffer& buffer) {
    if (!Take(kListBytes + bytes)) return false;
    const absl::StatusOr<HostBuffer> made = HostBuffer::Allocate(bytes);
    buffer = made.value_or(HostBuffer());
    return Check(made.status());
  }

  // Uses the quota for each of the message's fields that has this number.
  bool Count(Bytes bytes, int number, Quota& quota) {
    int64_t count = 0;
    return ForEachMessage(bytes, number, [&](Bytes) { return ++count > 0; }) && Use(count, quota);
  }

  bool Use(int64_t count, Quota& quota) {
    quota.used += count;
    if (quota.used <= quota.most) return Take(count * quota.bytes_each);
    return Check(
        Invalid("it has at least ", quota.used, " ", quota.what, "; the limit is ", quota.most));
  }

  // Asks for memory before it is taken.
  bool Take(int64_t bytes) {
    bytes_ += bytes;
    return bytes == 0 || !admit_ || Check(admit_(bytes_));
  }

  bool Check(const absl::Status& status) {
    status_.Update(status);
    return status.ok();
  }

  // Beside their elements.
  static constexpr int64_t kTensorBytes = 400;
  static constexpr int64_t kListBytes = 300;
  static constexpr int64_t kGraphBytes = 700;

  ParsedModel& model_;
  const AdmitBytes& admit_;
  int64_t bytes_;
  absl::Status status_;
  int depth_ = 0;  // In subgraphs.

  Quota nodes_{"nodes", 50'000, 700};
  Quota inputs_{"inputs", 16'384, 400};
  Quota outputs_{"outputs", 16'384, 400};
  // The rest are well above what a real model of that many nodes has.
  Quota initializers_{"initializers", 250'000, 200};
  Quota operands_{"inputs and outputs of nodes", 1'000'000, 100};
  Quota attributes_{"attributes", 500'000, 500};
  Quota dimensions_{"dimensions in its shapes", 1'000'000, 100};
  Quota entries_{"external_data entries", 1'000'000, 150};
  Quota functions_{"functions", 50'000, 700};
  Quota opsets_{"opset imports", 50'000, 200};
};

}  // namespace

absl::Status ParseModel(const HostBuffer& bytes, ParsedModel& model, const AdmitBytes& admit) {
  Parser parser(model, admit, bytes.size());
  const bool ok = parser.ParseModel({bytes.data<uint8_t>(), static_cast<size_t>(bytes.size())});
  FENC_RETURN_IF_ERROR(parser.status());
  return ok && model.proto.has_graph() ? absl::OkStatus() : absl::DataLossError("malformed");
}

}  // namespace fenc
