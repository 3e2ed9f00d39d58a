// New data goes in under new names, then one rename switches readers to the new ONNX file, and only
// then is anything removed.

#include <fstream>
#include <set>

#include <absl/functional/function_ref.h>
#include <onnx/onnx_pb.h>

#include "base/file_lock.h"
#include "base/staged_file.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/onnx/checksums.h"
#include "engine/onnx/digest.h"
#include "engine/repository/wholeness.h"
#include "engine/updates/stored_model.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using VisitTensor = absl::FunctionRef<void(onnx::TensorProto&)>;

constexpr char kCompactionLock[] = ".fenc-compact.lock";
constexpr int64_t kMaxInlineBytes = 1 << 20;

void ForEachTensor(onnx::GraphProto& graph, VisitTensor visit);

void ForEachTensor(Nodes& nodes, VisitTensor visit) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t());
      if (attribute.has_g()) ForEachTensor(*attribute.mutable_g(), visit);
    }
  }
}

void ForEachTensor(onnx::GraphProto& graph, VisitTensor visit) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) visit(tensor);
  ForEachTensor(*graph.mutable_node(), visit);
}

template <typename Entries>
std::string ValueOf(const Entries& entries, std::string_view key) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& entry) { return entry.key() == key; });
  return found != entries.end() ? std::string(found->value()) : "";
}

// An empty value removes the key.
template <typename Entries>
void SetValue(Entries& entries, const std::string& key, const std::string& value) {
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const auto& entry) { return entry.key() == key; }),
                entries.end());
  if (value.empty()) return;
  auto& entry = *entries.Add();
  entry.set_key(key);
  entry.set_value(value);
}

class Rewriter {
 public:
  explicit Rewriter(const StoredModel& model)
      : model_(model), file_(model.log.model_file()), folder_(fs::absolute(file_).parent_path()) {}

  absl::Status Stage() {
    if (std::ifstream stream(file_, std::ios::binary);
        !proto_.ParseFromIstream(&stream) || model_.files.Changed())
      return StillChanging();
    std::set<std::string> changed;
    for (const TableChanges* changes : model_.news.changes()) changed.insert(changes->table);
    for (const UpdatableTable& table : model_.log.tables()) {
      if (changed.contains(table.name)) FENC_RETURN_IF_ERROR(StoreTable(table));
    }
    FENC_RETURN_IF_ERROR(AddChecksums());
    if (!changed.empty()) SetValue(*proto_.mutable_metadata_props(), kSelfTestKey, "");
    if (const UpdatePosition& position = model_.log.position(); position.number > 0) {
      SetValue(*proto_.mutable_metadata_props(), kFoldedUpdatesKey,
               FoldedUpdates{position, model_.highest_values}.ToJson());
    }
    if (const size_t bytes = proto_.ByteSizeLong(); bytes > INT32_MAX) {
      return Invalid("with its updates it has ", bytes,
                     " bytes, but an ONNX file holds 2 GiB; split its tables");
    }
    return StageFile(file_, proto_.SerializeAsString());
  }

  absl::Status Publish() {
    for (StagedFile& file : staged_) FENC_RETURN_IF_ERROR(file.Commit());
    RemoveOldTableData(file_, locations_);
    return absl::OkStatus();
  }

 private:
  absl::Status StageFile(const fs::path& path, std::string_view contents) {
    // A link's target may belong to other models too.
    FENC_ASSIGN_OR_RETURN(StagedFile staged, StagedFile::CreateAt(path));
    FENC_RETURN_IF_ERROR(staged.Append(contents));
    return staged_.emplace_back(std::move(staged)).Sync();
  }

  absl::Status StoreTable(const UpdatableTable& table) {
    const Entries entries = EntriesOf(table, model_.graph);
    for (onnx::AttributeProto& attribute :
         *proto_.mutable_graph()->mutable_node(table.place_in_file)->mutable_attribute()) {
      if (attribute.name() == table.keys_attribute)
        FENC_RETURN_IF_ERROR(Store(entries.keys, attribute));
      if (attribute.name() == table.values_attribute)
        FENC_RETURN_IF_ERROR(Store(entries.values, attribute));
    }
    return absl::OkStatus();
  }

  // It keeps its form, as the model's opset may have no other.
  absl::Status Store(const Literal& list, onnx::AttributeProto& attribute) {
    const auto store_texts = [&](auto& strings) {
      strings.Clear();
      for (const Text text : list.values<Text>()) strings.Add(std::string(ViewOf(text)));
      return absl::OkStatus();
    };
    const auto store_numbers = [&]<typename T>(google::protobuf::RepeatedField<T>& numbers) {
      numbers.Assign(list.values<T>().begin(), list.values<T>().end());
      return absl::OkStatus();
    };
    if (attribute.type() == onnx::AttributeProto::STRINGS)
      return store_texts(*attribute.mutable_strings());
    if (attribute.type() == onnx::AttributeProto::INTS)
      return store_numbers(*attribute.mutable_ints());
    if (attribute.type() == onnx::AttributeProto::FLOATS)
      return store_numbers(*attribute.mutable_floats());
    onnx::TensorProto tensor;
    tensor.set_name(attribute.t().name());
    tensor.set_data_type(attribute.t().data_type());
    tensor.mutable_dims()->Assign(list.type.shape.begin(), list.type.shape.end());
    onnx::TensorProto& stored = *attribute.mutable_t() = std::move(tensor);
    if (list.type.dtype == DataType::kBytes) return store_texts(*stored.mutable_string_data());
    const std::string_view raw(list.data.data<char>(), list.data.size());
    if (list.data.size() <= kMaxInlineBytes) {
      stored.set_raw_data(std::string(raw));
      return absl::OkStatus();
    }
    const std::string name = NewTableDataName(file_);
    stored.set_data_location(onnx::TensorProto::EXTERNAL);
    SetValue(*stored.mutable_external_data(), "location", name);
    checksums_[name] = Sha1Of(raw);
    return StageFile(folder_ / name, raw);
  }

  absl::Status AddChecksums() {
    absl::Status status;
    const auto add = [&](onnx::TensorProto& tensor) {
      if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
      const std::string location = ValueOf(tensor.external_data(), "location");
      locations_.insert(fs::path(location).filename());
      if (!checksums_.contains(location)) {
        const absl::StatusOr<std::string> checksum = Sha1OfFile(folder_ / location);
        status.Update(checksum.status());
        checksums_[location] = checksum.value_or("");
      }
      SetValue(*tensor.mutable_external_data(), "checksum", checksums_[location]);
    };
    ForEachTensor(*proto_.mutable_graph(), add);
    for (onnx::FunctionProto& function : *proto_.mutable_functions())
      ForEachTensor(*function.mutable_node(), add);
    return status;
  }

  const StoredModel& model_;
  const fs::path file_;
  const fs::path folder_;
  onnx::ModelProto proto_;
  std::map<std::string, std::string> checksums_;  // By location.
  std::set<std::string> locations_;  // The names of the files that the new model reads.
  std::vector<StagedFile> staged_;   // The ONNX file comes last.
};

absl::Status CompactOnce(const fs::path& file) {
  FENC_ASSIGN_OR_RETURN(const StoredModel model, StoredModel::Read(file));
  const bool rewrites = !model.news.deltas.empty() || HasUncheckedData(model.files);
  Rewriter rewriter(model);
  if (rewrites) FENC_RETURN_IF_ERROR(rewriter.Stage());
  FENC_ASSIGN_OR_RETURN(const FileLock lock,
                        FileLock::Wait(fs::absolute(file).parent_path() / kWritersLock));
  if (model.files.Changed()) return StillChanging();
  if (rewrites) FENC_RETURN_IF_ERROR(rewriter.Publish());
  // Some may be left from a compaction that was killed.
  FENC_ASSIGN_OR_RETURN(const std::vector<DeltaName> names, ListDeltas(file));
  const UpdatePosition& position = model.log.position();
  std::error_code ignored;
  for (const DeltaName& name : names) {
    if (name.lineage == position.lineage && name.number <= position.number)
      fs::remove(name.path, ignored);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Compact(const fs::path& file, bool waits) {
  const fs::path lock_file = fs::absolute(file).parent_path() / kCompactionLock;
  const absl::StatusOr<FileLock> lock =
      waits ? FileLock::Wait(lock_file) : FileLock::Try(lock_file);
  if (absl::IsUnavailable(lock.status())) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(lock.status());
  return CompactOnce(file);
}

}  // namespace fenc
