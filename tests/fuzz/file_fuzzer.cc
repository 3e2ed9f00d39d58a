// Reads a file as the client or the engine does. An input's first byte chooses the reader, and its
// second the reader's options.

#include <zlib.h>

#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "client/csv/batch.h"
#include "client/csv/columns.h"
#include "client/csv/reader.h"
#include "client/files/npy.h"
#include "client/image/image_input.h"
#include "client/table/table.h"
#include "engine/codecs/image_file.h"
#include "engine/codecs/jpeg_codec.h"
#include "engine/codecs/pack_jpeg_scan.h"
#include "engine/codecs/png_codec.h"
#include "engine/onnx/digest.h"
#include "engine/updates/delta_file.h"
#include "engine/updates/tables.h"
#include "kernels/core/jpeg_scan.h"
#include "tests/fuzz/scratch_folder.h"

namespace fenc::client {
namespace {

// Deals one number out as several choices.
class Choices {
 public:
  explicit Choices(uint8_t number) : number_(number) {}

  int Below(int count) { return std::exchange(number_, number_ / count) % count; }
  bool Flag() { return Below(2) == 1; }

 private:
  int number_;
};

const ScratchFolder& Folder() {
  static const ScratchFolder folder;
  return folder;
}

CsvOptions ChooseCsvOptions(Choices& choices) {
  return {static_cast<DecimalMark>(choices.Below(3)),
          choices.Flag() ? BlankRows::kKeep : BlankRows::kUnknown, choices.Flag()};
}

void ReadRows(const std::string& bytes, Choices choices) {
  const CsvOptions options = ChooseCsvOptions(choices);
  const auto type = AllDataTypes()[choices.Below(static_cast<int>(AllDataTypes().size()))];
  frames::Schema model{.inputs = {{"key", {type, {-1}}}}};
  if (choices.Flag()) model.inputs.push_back({"value", {DataType::kFp32, {-1, 2}}});
  const absl::StatusOr<InputColumns> columns = ColumnsOfInputs(model, {});
  if (!columns.ok()) return;
  absl::StatusOr<CsvReader> reader =
      CsvReader::Open(Folder().Write("rows.csv", bytes), columns->wanted, options);
  if (!reader.ok()) return;
  std::vector<int64_t> lines;
  ReadBatch(*reader, columns->layout, SIZE_MAX, SIZE_MAX, lines).IgnoreError();
  reader->Notes();
}

void ReadKeysAndValues(const std::string& bytes, Choices choices) {
  constexpr std::optional<DataType> kTypes[] = {std::nullopt, DataType::kFp32, DataType::kBytes};
  const TableSource source{.path = Folder().Write("table.csv", bytes),
                           .csv = ChooseCsvOptions(choices),
                           .key = "key",
                           .value = choices.Flag() ? "" : "value",
                           .key_type = kTypes[choices.Below(3)],
                           .value_type = kTypes[choices.Below(3)]};
  ReadTable(source, Folder().path()).IgnoreError();
}

void ReadArray(const std::string& bytes) {
  std::istringstream file(bytes);
  ReadNpy(file, "array").IgnoreError();
}

// libpng stops at a wrong checksum, which nearly every mutation would leave.
void RepairPngChecksums(std::string& png) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;  // A chunk's length, type and checksum.
  auto* const bytes = reinterpret_cast<uint8_t*>(png.data());
  for (size_t at = kSignatureBytes; at + kFrameBytes <= png.size();) {
    size_t length = 0;
    for (int i = 0; i < 4; ++i) length = length << 8 | bytes[at + i];
    const size_t end = at + kFrameBytes + length;
    if (end > png.size()) return;
    const auto checksum = crc32_z(0, bytes + at + 4, length + 4);
    for (int i = 0; i < 4; ++i) bytes[end - 1 - i] = checksum >> (8 * i);
    at = end;
  }
}

// The client accepts photographs, which would take seconds each here.
bool HasManyPixels(const std::string& bytes, bool is_png) {
  bool many = false;
  const auto measure = [&](const ImageHeader& header) {
    many = header.width * header.height > 1 << 14;
    return absl::CancelledError();
  };
  Notes notes;
  (is_png ? DecodePng(bytes, measure) : DecodeJpeg(bytes, measure, notes)).IgnoreError();
  return many;
}

void ReadImage(std::string bytes, Choices choices) {
  constexpr DataType kTypes[] = {DataType::kUint8, DataType::kUint16, DataType::kFp32,
                                 DataType::kFp64};
  constexpr int64_t kChannels[] = {-1, 1, 2, 3, 4};
  const bool is_png = bytes.starts_with("\x89PNG");
  if (is_png) RepairPngChecksums(bytes);
  const DataType type = kTypes[choices.Below(4)];
  const int64_t channels = kChannels[choices.Below(5)];
  const bool channels_first = choices.Flag();
  // With its sizes fixed, the model itself refuses a large image.
  const bool fixed = choices.Flag() || HasManyPixels(bytes, is_png);
  Shape shape = {1, fixed ? 6 : -1, fixed ? 9 : -1};
  shape.insert(channels_first ? shape.begin() + 1 : shape.end(), channels);
  const ImageOptions options{
      .layout = channels_first ? ImageLayout::kChannelsFirst : ImageLayout::kChannelsLast,
      .white = 1};
  std::istringstream file(bytes);
  Notes notes;
  ReadImageInput(file, {"image", type, shape}, options, notes).IgnoreError();
}

// As each of a GPU's threads first does, from a guess.
void WalkScan(const ImageFile& file) {
  std::vector<std::byte> packed(PackedScanBytes(file));
  if (!PackJpegScan(file, packed.data())) return;
  const auto& scan = *reinterpret_cast<const JpegScan*>(packed.data());
  std::vector<ScanMove> moves(JpegScan::kListedMoves);
  for (int i = 0; i < JpegScan::kListedMoves; ++i) moves[i] = scan.ListedMove(i);
  for (int piece = 0; piece < kScanPieces; ++piece) {
    const uint32_t until = scan.StartOf(piece + 1);
    if (scan.Walk({scan.StartOf(piece), 0, 0}, until, moves.data()).end.bit < until) std::abort();
  }
}

// As a model's decoder reads it. The file and the pixels have allocations of exactly their sizes.
void DecodeForModel(std::string bytes, Choices choices) {
  if (bytes.starts_with("\x89PNG")) RepairPngChecksums(bytes);
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const absl::StatusOr<ImageFile> file =
      ReadImageFile({exact.data(), exact.size()}, choices.Flag());
  if (file.ok() && file->is_plain_jpeg) WalkScan(*file);
  if (!file.ok() || file->pixels() > 1 << 14) return;
  const PixelForm form{choices.Flag() ? 1 : 3, choices.Flag()};
  const int32_t share = 1 + choices.Below(4);
  const PixelBox box{(file->height - 1) / share, file->height, (file->width - 1) / share,
                     file->width};
  std::vector<uint8_t> pixels(file->pixels() * form.channels);
  DecodeImageFile(*file, form, box, pixels.data()).IgnoreError();
}

// The bytes lack their checksum, which nearly every mutation would break.
void ReadDelta(const std::string& bytes) {
  const absl::StatusOr<Delta> delta = DecodeDelta(bytes + Sha1Of(bytes));
  if (!delta.ok()) return;
  for (const TableChanges& changes : delta->tables) {
    const TensorType& values = changes.set.values.type;
    if (values.rank() == 0 || !IsLookupType(changes.deleted.type.dtype)) continue;
    const UpdatableTable table{
        .key_type = changes.deleted.type.dtype,
        .value_type = {values.dtype, {values.shape.begin() + 1, values.shape.end()}}};
    if (table.Check(changes).ok()) Apply(changes, changes.set).IgnoreError();
  }
}

void Read(char reader, Choices choices, const std::string& bytes) {
  switch (reader) {
    case 'r':
      return ReadRows(bytes, choices);
    case 't':
      return ReadKeysAndValues(bytes, choices);
    case 'a':
      return ReadArray(bytes);
    case 'i':
      return ReadImage(bytes, choices);
    case 'm':
      return DecodeForModel(bytes, choices);
    case 'd':
      return ReadDelta(bytes);
    default:
      return;
  }
}

}  // namespace
}  // namespace fenc::client

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return -1;
  fenc::client::Read(static_cast<char>(data[0]), fenc::client::Choices(data[1]),
                     {data + 2, data + size});
  return 0;
}
