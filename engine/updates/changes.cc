#include "engine/updates/changes.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/status.h"
#include "engine/plan/evaluate.h"
#include "kernels/cpu/kernels.h"
#include "kernels/table/index.h"
#include "kernels/table/text_table.h"

namespace fenc {
namespace {

constexpr int32_t kNowhere = -1;

// Some of a tensor's rows.
struct Part {
  const Literal* tensor;
  std::vector<bool> kept;  // Empty for all of them.
};

int64_t RowBytes(const Literal& tensor) {
  return Product(std::span(tensor.type.shape).subspan(1)) * SizeOf(tensor.type.dtype);
}

// The result owns its strings.
absl::StatusOr<Literal> Join(const std::vector<Part>& parts) {
  TensorType type = parts[0].tensor->type;
  const int64_t row_bytes = RowBytes(*parts[0].tensor);
  type.shape[0] = 0;
  for (const auto& [tensor, kept] : parts)
    type.shape[0] += kept.empty() ? tensor->type.shape[0] : std::ranges::count(kept, true);
  FENC_ASSIGN_OR_RETURN(const HostBuffer joined, HostBuffer::Allocate(type.shape[0] * row_bytes));
  std::byte* next = joined.data();
  for (const auto& [tensor, kept] : parts) {
    const int64_t rows = tensor->type.shape[0];
    for (int64_t first = 0, end = 0; first < rows; first = end + 1) {
      end = kept.empty() ? rows : std::find(kept.begin() + first, kept.end(), false) - kept.begin();
      next = std::copy_n(tensor->data.data() + first * row_bytes, (end - first) * row_bytes, next);
    }
  }
  Literal result{type, joined};
  if (type.dtype != DataType::kBytes) return result;
  std::vector<std::string_view> strings(result.size());
  std::ranges::transform(result.values<Text>(), strings.begin(), ViewOf);
  return Literal::Texts(strings, type.shape);
}

// Tells where each key last comes in a list. Keys are equal as they are in a table.
class LastPlaces {
 public:
  static absl::StatusOr<LastPlaces> In(const Literal& keys) {
    std::vector<int32_t> places(std::min(keys.size(), kMaxTableKeys));
    std::iota(places.begin(), places.end(), 0);
    if (keys.size() > kMaxTableKeys) return Invalid("it has over ", kMaxTableKeys, " changes");
    const TableSource source{keys.type.dtype, DataType::kInt32, keys.data.data(),
                             places.data(),   keys.size(),      /*last_duplicate_wins=*/true};
    FENC_ASSIGN_OR_RETURN(const Table table, keys.type.dtype == DataType::kBytes
                                                 ? BuildTextTable(source)
                                                 : BuildTable(source));
    LastPlaces found;
    FENC_ASSIGN_OR_RETURN(found.index_, BuildIndex(table, IndexKind::kSorted, Device::kCpu));
    return found;
  }

  // Calls visit(i, place) for each of `keys`, in order.
  template <typename Visit>
  void Find(const Literal& keys, Visit visit) const {
    constexpr int64_t kBlock = 1 << 14;
    std::vector<int32_t> places(kBlock);
    for (int64_t first = 0; first < keys.size(); first += kBlock) {
      const LookupStep step{std::min(kBlock, keys.size() - first), keys.type.dtype,
                            DataType::kInt32, kNowhere};
      const void* const inputs[] = {keys.data.data() + first * SizeOf(keys.type.dtype)};
      void* const outputs[] = {places.data()};
      StepStatus status;
      cpu::Run(step, {.inputs = inputs,
                      .outputs = outputs,
                      .tables = {&index_.view, 1},
                      .table_statuses = &status});
      for (int64_t i = 0; i < step.count; ++i) visit(first + i, places[i]);
    }
  }

 private:
  Index index_;
};

bool SameRows(const Literal& values, int64_t a, int64_t b) {
  if (values.type.dtype == DataType::kBytes)
    return ViewOf(values.values<Text>()[a]) == ViewOf(values.values<Text>()[b]);
  const int64_t bytes = RowBytes(values);
  return std::memcmp(values.data.data() + a * bytes, values.data.data() + b * bytes, bytes) == 0;
}

}  // namespace

int64_t BytesOf(const Literal& tensor) {
  return tensor.type.dtype == DataType::kBytes ? BytesOfTexts(tensor.values<Text>())
                                               : tensor.data.size();
}

int64_t TableChanges::bytes() const {
  return BytesOf(set.keys) + BytesOf(set.values) + BytesOf(deleted);
}

absl::StatusOr<TableChanges> Combine(std::span<const TableChanges* const> changes) {
  std::vector<Part> lists;  // Those set and those deleted, of each in turn.
  for (const TableChanges* each : changes)
    lists.insert(lists.end(), {{&each->set.keys}, {&each->deleted}});
  FENC_ASSIGN_OR_RETURN(const Literal all, Join(lists));
  FENC_ASSIGN_OR_RETURN(const LastPlaces last, LastPlaces::In(all));
  int64_t start = 0;
  for (Part& list : lists) {
    list.kept.resize(list.tensor->size());
    last.Find(*list.tensor, [&](int64_t i, int32_t place) { list.kept[i] = place == start + i; });
    start += list.tensor->size();
  }
  std::vector<Part> keys;
  std::vector<Part> values;
  std::vector<Part> deleted;
  for (size_t i = 0; i < changes.size(); ++i) {
    keys.push_back(lists[2 * i]);
    values.push_back({&changes[i]->set.values, lists[2 * i].kept});
    deleted.push_back(lists[2 * i + 1]);
  }
  TableChanges net{changes[0]->table};
  FENC_ASSIGN_OR_RETURN(net.set.keys, Join(keys));
  FENC_ASSIGN_OR_RETURN(net.set.values, Join(values));
  FENC_ASSIGN_OR_RETURN(net.deleted, Join(deleted));
  return net;
}

absl::StatusOr<Entries> Apply(const TableChanges& changes, const Entries& entries) {
  FENC_ASSIGN_OR_RETURN(const Literal changed, Join({{&changes.set.keys}, {&changes.deleted}}));
  FENC_ASSIGN_OR_RETURN(const LastPlaces places, LastPlaces::In(changed));
  std::vector<bool> kept(entries.keys.size());
  places.Find(entries.keys, [&](int64_t i, int32_t place) { kept[i] = place == kNowhere; });
  Entries result;
  FENC_ASSIGN_OR_RETURN(result.keys, Join({{&entries.keys, kept}, {&changes.set.keys}}));
  FENC_ASSIGN_OR_RETURN(result.values, Join({{&entries.values, kept}, {&changes.set.values}}));
  return result;
}

absl::Status CheckUnambiguous(const TableChanges& changes) {
  const Literal& keys = changes.set.keys;
  FENC_ASSIGN_OR_RETURN(const LastPlaces last, LastPlaces::In(keys));
  const auto name = [&](int64_t i) {
    const Word key = LoadWord(keys.type.dtype, keys.data.data(), i);
    return absl::StrCat("the key ", FormatKey(keys.type.dtype, key));
  };
  absl::Status status;
  last.Find(keys, [&](int64_t i, int32_t place) {
    if (status.ok() && !SameRows(changes.set.values, i, place)) {
      status =
          Invalid(name(i), " is set to two values, at positions ", i, " and ", place, "; keep one");
    }
  });
  last.Find(changes.deleted, [&](int64_t /*i*/, int32_t place) {
    if (status.ok() && place != kNowhere)
      status = Invalid(name(place), " is both set and deleted; choose one");
  });
  return status;
}

}  // namespace fenc
