#include "server/grpc/contents.h"

#include <type_traits>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace fenc {
namespace {

template <typename T, typename Word>
absl::StatusOr<const void*> ReadField(const google::protobuf::RepeatedField<Word>& field,
                                      const char* name, const TensorType& type, Decoded& decoded) {
  if (field.size() != Product(type.shape)) {
    return Invalid(ToString(type), " needs ", Product(type.shape), " values in ", name, ", got ",
                   field.size());
  }
  if constexpr (std::is_same_v<T, Word>) {
    return field.data();
  } else {
    FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, HostBuffer::Allocate(field.size() * sizeof(T)));
    for (int i = 0; i < field.size(); ++i) {
      if (!std::in_range<T>(field[i])) {
        return Invalid("element ", i, " is ", field[i], ", which does not fit in ",
                       NameOf(type.dtype));
      }
      buffer.data<T>()[i] = static_cast<T>(field[i]);
    }
    return decoded.buffers.emplace_back(buffer).data();
  }
}

}  // namespace

int64_t CountTyped(const inference::InferTensorContents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

absl::StatusOr<const void*> ReadTyped(const inference::InferTensorContents& from,
                                      const TensorType& type, Decoded& decoded) {
  switch (type.dtype) {
    case DataType::kBool:
      return ReadField<bool>(from.bool_contents(), "bool_contents", type, decoded);
    case DataType::kInt8:
      return ReadField<int8_t>(from.int_contents(), "int_contents", type, decoded);
    case DataType::kInt16:
      return ReadField<int16_t>(from.int_contents(), "int_contents", type, decoded);
    case DataType::kInt32:
      return ReadField<int32_t>(from.int_contents(), "int_contents", type, decoded);
    case DataType::kInt64:
      return ReadField<int64_t>(from.int64_contents(), "int64_contents", type, decoded);
    case DataType::kUint8:
      return ReadField<uint8_t>(from.uint_contents(), "uint_contents", type, decoded);
    case DataType::kUint16:
      return ReadField<uint16_t>(from.uint_contents(), "uint_contents", type, decoded);
    case DataType::kUint32:
      return ReadField<uint32_t>(from.uint_contents(), "uint_contents", type, decoded);
    case DataType::kUint64:
      return ReadField<uint64_t>(from.uint64_contents(), "uint64_contents", type, decoded);
    case DataType::kFp32:
      return ReadField<float>(from.fp32_contents(), "fp32_contents", type, decoded);
    case DataType::kFp64:
      return ReadField<double>(from.fp64_contents(), "fp64_contents", type, decoded);
    case DataType::kBytes: {
      if (from.bytes_contents_size() != Product(type.shape)) {
        return Invalid(ToString(type), " needs ", Product(type.shape),
                       " values in bytes_contents, got ", from.bytes_contents_size());
      }
      const std::vector<std::string_view> strings(from.bytes_contents().begin(),
                                                  from.bytes_contents().end());
      for (const std::string_view string : strings) decoded.bytes += std::ssize(string);
      return decoded.buffers.emplace_back(CopyTexts(strings)).data();
    }
    case DataType::kFp16:
    case DataType::kBf16:
      break;
  }
  return Invalid(NameOf(type.dtype), " has no typed field; send it in raw_input_contents");
}

}  // namespace fenc
