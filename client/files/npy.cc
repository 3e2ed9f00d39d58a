#include "client/files/npy.h"

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/files/npy_header.h"
#include "client/files/npy_layout.h"
#include "client/infer.h"

namespace fenc::client {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr absl::string_view kVersion1("\x01\x00", 2);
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

absl::string_view DescribeOtherFile(absl::string_view start) {
  if (start.empty()) return "an empty file";
  if (absl::StartsWith(start, "PK")) return "a .npz or other zip archive";
  if (absl::StartsWith(start, "\x80")) return "a Python pickle";
  return "some other kind of file";
}

absl::StatusOr<NpyHeader> ReadHeader(std::istream& file) {
  if (const std::string magic = ReadUpTo(file, kMagic.size()); magic != kMagic) {
    return absl::InvalidArgumentError(absl::StrCat(
        "is ", DescribeOtherFile(magic), ", not a .npy array; write one array with numpy.save"));
  }
  const int major = file.get();
  const int minor = file.get();
  if (file && (major < 1 || major > 3 || minor != 0)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "has .npy format version %d.%d; save it as version 1.0, 2.0 or 3.0", major, minor));
  }
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), major == 1 ? 2 : 4);
  if (length > kMaxHeaderBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "damaged header: it claims to be %d bytes long; save the array again", length));
  }
  const std::string text = ReadUpTo(file, length);
  if (!file) return absl::InvalidArgumentError("truncated in its header; copy or save it again");
  return ParseNpyHeader(text);
}

absl::Status CheckDataSize(const NpyHeader& header, size_t present) {
  const absl::StatusOr<size_t> count = CountElements(header.shape);
  if (!count.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("damaged header: ", count.status().message(), "; save the array again"));
  }
  const size_t needed = *count * ElementSize(header.datatype);
  const std::string needs = absl::StrFormat("%s %s takes %d bytes", DataTypeName(header.datatype),
                                            FormatShape(header.shape), needed);
  if (present < needed) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "truncated: %s, but only %d are there; copy or save it again", needs, present));
  }
  if (present > needed) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "trailing data: %s, but %d are there; save one array to a new file", needs, present));
  }
  if (needed > kMaxMessageBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(needs, ", over the protocol's 2 GiB for a request; split the array"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(std::istream& file, std::string name) {
  const absl::StatusOr<NpyHeader> header = ReadHeader(file);
  if (!header.ok()) return header.status();
  const size_t size = BytesLeft(file);
  if (absl::Status status = CheckDataSize(*header, size); !status.ok()) return status;
  std::string data = ReadUpTo(file, size);
  if (!file) return absl::DataLossError("could not be read to its end");
  return Tensor::FromRaw(std::move(name), header->datatype, header->shape,
                         ToWireLayout(*header, std::move(data)));
}

absl::StatusOr<std::string> EncodeNpy(const Tensor& tensor) {
  absl::StatusOr<std::string> header = FormatNpyHeader(tensor.datatype(), tensor.shape());
  if (!header.ok()) return header.status();

  // Spaces and a final newline bring the data to a boundary at which it can be mapped.
  const size_t unpadded = kMagic.size() + kVersion1.size() + sizeof(uint16_t) + header->size() + 1;
  header->append((kDataAlignment - unpadded % kDataAlignment) % kDataAlignment, ' ');
  header->push_back('\n');

  const auto length = static_cast<uint16_t>(header->size());
  return absl::StrCat(kMagic, kVersion1,
                      absl::string_view(reinterpret_cast<const char*>(&length), sizeof(length)),
                      *header, tensor.raw());
}

}  // namespace fenc::client
