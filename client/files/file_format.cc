#include "client/files/file_format.h"

#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/files/npy.h"
#include "client/files/npy_dtype.h"
#include "client/image/image_input.h"
#include "client/image/image_output.h"

namespace fenc::client {
namespace {

absl::Status CheckNpy(const TensorSpec& spec) { return NpyDtypeOf(spec.datatype).status(); }

absl::StatusOr<Tensor> ReadNpyInput(std::istream& file, const TensorSpec& input,
                                    const ImageOptions&, Notes&) {
  absl::StatusOr<Tensor> tensor = ReadNpy(file, input.name);
  if (!tensor.ok() || tensor->datatype() == input.datatype) return tensor;

  const absl::StatusOr<NpyDtype> wanted = NpyDtypeOf(input.datatype);
  const std::string way_out =
      wanted.ok() ? absl::StrFormat(R"(save it with array.astype("%s"))", wanted->name)
                  : std::string(wanted.status().message());
  return Invalid("holds ", NameOf(tensor->datatype()), ", but input ", Quote(input.name), " takes ",
                 NameOf(input.datatype), "; ", way_out);
}

absl::StatusOr<std::string> EncodeNpyOutput(const Tensor& tensor, const Shape&, const ImageOptions&,
                                            Notes&) {
  return EncodeNpy(tensor);
}

constexpr FileFormat kFormats[] = {
    {".npy", CheckNpy, ReadNpyInput, EncodeNpyOutput},
    {".png", CheckImageOutput, ReadImageInput, EncodePngOutput},
    {".jpg", CheckImageOutput, ReadImageInput, EncodeJpegOutput},
    {".jpeg", CheckImageOutput, ReadImageInput, EncodeJpegOutput},
};

}  // namespace

absl::StatusOr<FileFormat> FileFormatOf(std::string_view path) {
  std::vector<std::string_view> extensions;
  for (const FileFormat& format : kFormats) {
    if (absl::EndsWithIgnoreCase(path, format.extension)) return format;
    extensions.push_back(format.extension);
  }
  if (absl::EndsWithIgnoreCase(path, ".npz")) {
    return Invalid(".npz archives are not supported; use one .npy file for each array");
  }
  return Invalid("unknown file type; the name must end in ", absl::StrJoin(extensions, ", "),
                 " or, for rows, .csv");
}

}  // namespace fenc::client
