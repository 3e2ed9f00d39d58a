#include "engine/updates/delta_file.h"

#include <cstring>

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "base/text.h"
#include "engine/onnx/digest.h"

namespace fenc {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "FENCDLTA";
constexpr uint32_t kVersion = 1;
constexpr size_t kDigestBytes = 40;

// What follows the magic.
struct Start {
  uint32_t version;
  uint32_t header_bytes;
};

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

Json Describe(const Literal& tensor) {
  return {{"datatype", NameOf(tensor.type.dtype)},
          {"shape", std::vector(tensor.type.shape.begin(), tensor.type.shape.end())},
          {"bytes", BytesOf(tensor)}};
}

void Append(const Literal& tensor, std::string& bytes) {
  if (tensor.type.dtype != DataType::kBytes) {
    if (tensor.data.size() > 0) bytes.append(tensor.data.data<char>(), tensor.data.size());
    return;
  }
  for (const Text text : tensor.values<Text>())
    bytes.append(text, kTextHeaderBytes + ViewOf(text).size());
}

// Takes it from the front of `rest`.
absl::StatusOr<Literal> TakeTensor(const Json& described, std::string_view& rest) {
  const std::optional<DataType> dtype = DataTypeNamed(described.at("datatype").get<std::string>());
  const auto shape = described.at("shape").get<std::vector<int64_t>>();
  const auto size = described.at("bytes").get<uint64_t>();
  if (!dtype || size > rest.size()) return Invalid("it has a tensor that it does not hold");
  const TensorType type{*dtype, {shape.begin(), shape.end()}};
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
  const std::string_view raw = std::exchange(rest, rest.substr(size)).substr(0, size);
  if (dtype == DataType::kBytes) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer texts, IndexTexts(raw, type));
    std::vector<std::string_view> strings(Product(type.shape));
    std::ranges::transform(Literal{type, texts}.values<Text>(), strings.begin(), ViewOf);
    return Literal::Texts(strings, type.shape);
  }
  if (std::ssize(raw) != bytes) return Invalid(ToString(type), " cannot have ", size, " bytes");
  FENC_ASSIGN_OR_RETURN(const HostBuffer data, HostBuffer::Allocate(bytes));
  raw.copy(data.data<char>(), raw.size());
  return Literal{type, data};
}

absl::StatusOr<Delta> DecodeBody(std::string_view header_text, std::string_view rest) try {
  const Json header = Json::parse(header_text);
  const std::chrono::microseconds time(header.at("time_us").get<int64_t>());
  Delta delta{{header.at("lineage"), header.at("number"), "", UpdatePosition::Time(time)},
              header.at("previous")};
  for (const Json& table : header.at("tables")) {
    TableChanges& changes = delta.tables.emplace_back(TableChanges{table.at("name")});
    FENC_ASSIGN_OR_RETURN(changes.set.keys, TakeTensor(table.at("keys"), rest));
    FENC_ASSIGN_OR_RETURN(changes.set.values, TakeTensor(table.at("values"), rest));
    FENC_ASSIGN_OR_RETURN(changes.deleted, TakeTensor(table.at("deleted"), rest));
  }
  if (!rest.empty()) return Invalid("it has ", rest.size(), " bytes past its last tensor");
  return delta;
} catch (const Json::exception&) {
  return Invalid("its header is not that of an update");
}

}  // namespace

absl::StatusOr<std::string> EncodeDelta(const Delta& delta) {
  Json tables = Json::array();
  int64_t tensor_bytes = 0;
  for (const TableChanges& changes : delta.tables) {
    tables.push_back({{"name", changes.table},
                      {"keys", Describe(changes.set.keys)},
                      {"values", Describe(changes.set.values)},
                      {"deleted", Describe(changes.deleted)}});
    tensor_bytes += changes.bytes();
  }
  const std::string header = Json{
      {"lineage", delta.position.lineage},
      {"number", delta.position.number},
      {"previous", delta.previous},
      {"time_us", delta.position.time.time_since_epoch().count()},
      {"tables", tables}}.dump();
  const size_t total = kMagic.size() + sizeof(Start) + header.size() + tensor_bytes + kDigestBytes;
  if (total > kMaxDeltaBytes) {
    return Invalid("the update has ", total, " bytes; the limit is ", kMaxDeltaBytes,
                   "; split it, or make a new table");
  }
  std::string bytes(kMagic);
  bytes.reserve(total);
  const Start start{kVersion, static_cast<uint32_t>(header.size())};
  bytes.append(reinterpret_cast<const char*>(&start), sizeof(start)).append(header);
  for (const TableChanges& changes : delta.tables) {
    for (const Literal* tensor : {&changes.set.keys, &changes.set.values, &changes.deleted})
      Append(*tensor, bytes);
  }
  bytes += Sha1Of(bytes);
  return bytes;
}

absl::StatusOr<Delta> DecodeDelta(std::string_view bytes) {
  if (bytes.size() < kMagic.size() + sizeof(Start) + kDigestBytes)
    return Damaged("it is cut short");
  if (!bytes.starts_with(kMagic)) return Damaged("it does not start as an update does");
  Start start{};
  std::memcpy(&start, bytes.data() + kMagic.size(), sizeof(start));
  if (start.version != kVersion) {
    return Unsupported("it is of format ", start.version, ", and this fenc reads format ", kVersion,
                       "; upgrade fenc");
  }
  const std::string_view digest = bytes.substr(bytes.size() - kDigestBytes);
  bytes.remove_suffix(kDigestBytes);
  if (Sha1Of(bytes) != digest) return Damaged("it does not match its checksum");
  bytes.remove_prefix(kMagic.size() + sizeof(start));
  if (start.header_bytes > bytes.size()) return Damaged("its header passes its end");
  absl::StatusOr<Delta> delta =
      DecodeBody(bytes.substr(0, start.header_bytes), bytes.substr(start.header_bytes));
  if (!delta.ok()) return Damaged(delta.status().message());
  delta->position.id = digest;
  return delta;
}

}  // namespace fenc
