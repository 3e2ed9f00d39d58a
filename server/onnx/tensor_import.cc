#include "server/onnx/tensor_import.h"

#include <algorithm>
#include <map>
#include <string>

#include <absl/strings/numbers.h>

#include "kernels/core/map_step.h"
#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

using onnx::TensorProto;

absl::StatusOr<HostBuffer> ReadExternal(const TensorProto& proto, int64_t bytes,
                                        const std::filesystem::path& folder, ModelFiles& files) {
  std::map<std::string, std::string> entries = {{"offset", "0"}, {"length", absl::StrCat(bytes)}};
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  int64_t offset = 0;
  int64_t length = 0;
  if (!absl::SimpleAtoi(entries["offset"], &offset) || offset < 0) {
    return Invalid("external data has the offset ", Quote(entries["offset"]));
  }
  if (!absl::SimpleAtoi(entries["length"], &length) || length != bytes) {
    return Invalid("external data has the length ", Quote(entries["length"]),
                   ", but the shape needs ", bytes, " bytes");
  }
  if (entries["location"].empty()) return Invalid("external data has no location");
  return files.ReadInside(folder, entries["location"], offset, length);
}

// Types narrower than their field are stored one element a word.
template <typename Word>
absl::StatusOr<HostBuffer> Narrow(google::protobuf::RepeatedField<Word>& field, DType dtype) {
  if (SizeOf(dtype) == sizeof(Word)) return TakeField(field);
  FENC_ASSIGN_OR_RETURN(HostBuffer data,
                        HostBuffer::Allocate(int64_t{field.size()} * SizeOf(dtype)));
  WithBitsOfSize(SizeOf(dtype), [&]<typename Bits>(Bits) {
    std::ranges::transform(field, data.data<Bits>(),
                           [](Word word) { return static_cast<Bits>(word); });
  });
  return data;
}

absl::StatusOr<HostBuffer> TakeInline(TensorProto& proto, DType dtype) {
  if (proto.has_raw_data()) {
    const auto owner = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    return HostBuffer::Adopt(owner, owner->data(), std::ssize(*owner));
  }
  switch (dtype) {
    case DType::kFloat32:
      return TakeField(*proto.mutable_float_data());
    case DType::kFloat64:
      return TakeField(*proto.mutable_double_data());
    case DType::kInt64:
      return TakeField(*proto.mutable_int64_data());
    case DType::kUint32:
    case DType::kUint64:
      return Narrow(*proto.mutable_uint64_data(), dtype);
    default:
      return Narrow(*proto.mutable_int32_data(), dtype);
  }
}

}  // namespace

absl::StatusOr<DType> ImportDType(int32_t onnx_type) {
  static constexpr std::pair<int32_t, DType> kTypes[] = {
      {TensorProto::BOOL, DType::kBool},     {TensorProto::INT8, DType::kInt8},
      {TensorProto::INT16, DType::kInt16},   {TensorProto::INT32, DType::kInt32},
      {TensorProto::INT64, DType::kInt64},   {TensorProto::UINT8, DType::kUint8},
      {TensorProto::UINT16, DType::kUint16}, {TensorProto::UINT32, DType::kUint32},
      {TensorProto::UINT64, DType::kUint64}, {TensorProto::FLOAT16, DType::kFloat16},
      {TensorProto::FLOAT, DType::kFloat32}, {TensorProto::DOUBLE, DType::kFloat64},
  };
  for (const auto& [code, dtype] : kTypes) {
    if (code == onnx_type) return dtype;
  }
  const std::string name = TensorProto::DataType_IsValid(onnx_type)
                               ? std::string(TensorProto::DataType_Name(onnx_type))
                               : absl::StrCat("number ", onnx_type);
  return Unsupported("the element type ", name, " is not supported");
}

absl::StatusOr<Tensor> TakeTensor(TensorProto& proto, const std::filesystem::path& folder,
                                  ModelFiles& files) {
  Tensor tensor;
  FENC_ASSIGN_OR_RETURN(tensor.type.dtype, ImportDType(proto.data_type()));
  tensor.type.shape.assign(proto.dims().begin(), proto.dims().end());
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(tensor.type));
  FENC_ASSIGN_OR_RETURN(tensor.data, proto.data_location() == TensorProto::EXTERNAL
                                         ? ReadExternal(proto, bytes, folder, files)
                                         : TakeInline(proto, tensor.type.dtype));
  if (tensor.data.size() != bytes) {
    return Invalid(ToString(tensor.type), " needs ", bytes, " bytes of data, but has ",
                   tensor.data.size());
  }
  return tensor;
}

}  // namespace fenc
