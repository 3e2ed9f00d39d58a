#include "client/files/npy.h"

#include <cstdint>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "client/files/npy_header.h"
#include "client/files/npy_layout.h"
#include "client/infer.h"

namespace fenc::client {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kVersion1("\x01\x00", 2);
constexpr size_t kMaxHeaderBytes = size_t{1} << 20;
constexpr size_t kDataAlignment = 64;

// Returns fewer bytes if the file ends first.
std::string ReadUpTo(std::istream& file, size_t size) {
  std::string bytes(size, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(size));
  bytes.resize(file.gcount());
  return bytes;
}

size_t BytesLeft(std::istream& file) {
  const std::streampos here = file.tellg();
  const std::streampos end = file.seekg(0, std::ios::end).tellg();
  file.seekg(here);
  return end - here;
}

std::string_view DescribeOtherFile(std::string_view start) {
  if (start.empty()) return "an empty file";
  if (absl::StartsWith(start, "PK")) return "a .npz or other zip archive";
  if (absl::StartsWith(start, "\x80")) return "a Python pickle";
  return "some other kind of file";
}

absl::StatusOr<NpyHeader> ReadHeader(std::istream& file) {
  if (const std::string magic = ReadUpTo(file, kMagic.size()); magic != kMagic) {
    return Invalid("is ", DescribeOtherFile(magic),
                   ", not a .npy array; write one array with numpy.save");
  }
  const int major = file.get();
  const int minor = file.get();
  if (file && (major < 1 || major > 3 || minor != 0)) {
    return Invalid("has .npy format version ", major, ".", minor,
                   "; save it as version 1.0, 2.0 or 3.0");
  }
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), major == 1 ? 2 : 4);
  if (length > kMaxHeaderBytes) {
    return Invalid("damaged header: it claims to be ", length, " bytes long; save the array again");
  }
  const std::string text = ReadUpTo(file, length);
  if (!file) return Invalid("truncated in its header; copy or save it again");
  return ParseNpyHeader(text);
}

absl::Status CheckDataSize(const NpyHeader& header, size_t present) {
  const TensorType type{header.datatype, {header.shape.begin(), header.shape.end()}};
  const absl::StatusOr<size_t> size = ByteSize(type);
  if (!size.ok()) return Annotate(size.status(), "its shape cannot be used");
  const size_t needed = *size;
  const std::string needs = absl::StrCat(ToString(type), " takes ", needed, " bytes");
  if (present < needed) {
    return Invalid("truncated: ", needs, ", but only ", present,
                   " are there; copy or save it again");
  }
  if (present > needed) {
    return Invalid("trailing data: ", needs, ", but ", present,
                   " are there; save one array to a new file");
  }
  if (needed > kMaxMessageBytes) {
    return Invalid(needs, ", over the protocol's 2 GiB for a request; split the array");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(std::istream& file, std::string name) {
  FENC_ASSIGN_OR_RETURN(const NpyHeader header, ReadHeader(file));
  const size_t size = BytesLeft(file);
  FENC_RETURN_IF_ERROR(CheckDataSize(header, size));
  std::string data = ReadUpTo(file, size);
  if (!file) return absl::DataLossError("could not be read to its end");
  return Tensor::FromRaw(std::move(name), header.datatype, header.shape,
                         ToWireLayout(header, std::move(data)));
}

absl::StatusOr<std::string> EncodeNpyHeader(DataType datatype, const Shape& shape) {
  absl::StatusOr<std::string> header = FormatNpyHeader(datatype, shape);
  if (!header.ok()) return header.status();

  // Spaces and a final newline bring the data to a boundary at which it can be mapped.
  const size_t unpadded = kMagic.size() + kVersion1.size() + sizeof(uint16_t) + header->size() + 1;
  header->append((kDataAlignment - unpadded % kDataAlignment) % kDataAlignment, ' ');
  header->push_back('\n');

  const auto length = static_cast<uint16_t>(header->size());
  return absl::StrCat(kMagic, kVersion1,
                      std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)),
                      *header);
}

absl::StatusOr<std::string> EncodeNpy(const Tensor& tensor) {
  FENC_ASSIGN_OR_RETURN(const std::string header,
                        EncodeNpyHeader(tensor.datatype(), tensor.shape()));
  return absl::StrCat(header, tensor.raw());
}

}  // namespace fenc::client
