#include "engine/onnx/tensor_import.h"

#include <algorithm>
#include <map>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "base/quote.h"
#include "base/status.h"
#include "kernels/core/map_step.h"

namespace fenc {
namespace {

using onnx::TensorProto;

// ONNX asks for SHA-1. Whatever else a writer has put there cannot be checked.
std::string ChecksumIn(const std::string& text) {
  const bool is_sha1 = text.size() == 40 && std::ranges::all_of(text, absl::ascii_isxdigit);
  return is_sha1 ? absl::AsciiStrToLower(text) : "";
}

absl::StatusOr<HostBuffer> ReadExternal(const TensorProto& proto, DataType dtype, int64_t bytes,
                                        const std::filesystem::path& folder, ModelFiles& files) {
  if (folder.empty()) return Invalid("it is external data, so load the model from its file");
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
  return files.ReadInside(folder, entries["location"],
                          {offset, length, SizeOf(dtype), ChecksumIn(entries["checksum"])});
}

// Types narrower than their field are stored one element a word.
template <typename Word>
absl::StatusOr<HostBuffer> Narrow(google::protobuf::RepeatedField<Word>& field, DataType dtype) {
  if (SizeOf(dtype) == sizeof(Word)) return TakeField(field);
  FENC_ASSIGN_OR_RETURN(HostBuffer data,
                        HostBuffer::Allocate(int64_t{field.size()} * SizeOf(dtype)));
  WithBitsOfSize(SizeOf(dtype), [&]<typename Bits>(Bits) {
    std::ranges::transform(field, data.data<Bits>(),
                           [](Word word) { return static_cast<Bits>(word); });
  });
  return data;
}

absl::StatusOr<HostBuffer> TakeInline(TensorProto& proto, DataType dtype) {
  if (proto.has_raw_data()) {
    const auto owner = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    return HostBuffer::Adopt(owner, owner->data(), std::ssize(*owner));
  }
  switch (dtype) {
    case DataType::kFp32:
      return TakeField(*proto.mutable_float_data());
    case DataType::kFp64:
      return TakeField(*proto.mutable_double_data());
    case DataType::kInt64:
      return TakeField(*proto.mutable_int64_data());
    case DataType::kUint32:
    case DataType::kUint64:
      return Narrow(*proto.mutable_uint64_data(), dtype);
    default:
      return Narrow(*proto.mutable_int32_data(), dtype);
  }
}

}  // namespace

absl::StatusOr<Literal> TakeTensor(TensorProto& proto, const std::filesystem::path& folder,
                                   ModelFiles& files) {
  Literal tensor;
  FENC_ASSIGN_OR_RETURN(tensor.type.dtype, DataTypeOfOnnxCode(proto.data_type()));
  tensor.type.shape.assign(proto.dims().begin(), proto.dims().end());
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(tensor.type));
  FENC_ASSIGN_OR_RETURN(tensor.data,
                        proto.data_location() == TensorProto::EXTERNAL
                            ? ReadExternal(proto, tensor.type.dtype, bytes, folder, files)
                            : TakeInline(proto, tensor.type.dtype));
  if (tensor.data.size() != bytes) {
    return Invalid(ToString(tensor.type), " needs ", bytes, " bytes of data, but has ",
                   tensor.data.size());
  }
  return tensor;
}

}  // namespace fenc
