#include "engine/updates/overlay.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/status.h"
#include "engine/loaded_model.h"
#include "kernels/table/delta_index.h"

namespace fenc {
namespace {

// Its place in plan.tables, or the number of those.
size_t PlaceOf(const Plan& plan, const std::string& table) {
  return std::ranges::find(plan.tables, table, &PlanTable::name) - plan.tables.begin();
}

// The keys whose presence decided what stands for a missing value, or would have.
class MissingKeys {
 public:
  MissingKeys(const Plan& plan, const PlanTable& table) : type_(table.key_type) {
    if (table.stand_in_for_nan) numbers_.insert(CanonicalKeyOfWord(type_, *table.stand_in_for_nan));
    if (IsFloat(type_)) numbers_.insert(CanonicalKeyOfWord(type_, ConvertedWord(NAN, type_)));
    for (const Port& input : plan.inputs) {
      for (const StandIns* list : {&input.hints.null, &input.hints.empty_text}) {
        for (const std::optional<KeyValue>& key : *list) Add(key);
      }
    }
  }

  bool AreAmong(const Literal& keys) const {
    if (type_ == DataType::kBytes) {
      return std::ranges::any_of(keys.values<Text>(),
                                 [this](Text key) { return texts_.contains(ViewOf(key)); });
    }
    return std::ranges::any_of(keys.Words(), [this](Word key) {
      return numbers_.contains(CanonicalKeyOfWord(type_, key));
    });
  }

 private:
  void Add(const std::optional<KeyValue>& key) {
    if (!key) return;
    if (const auto* text = std::get_if<std::string>(&*key)) {
      texts_.insert(*text);
    } else if (type_ != DataType::kBytes) {
      const Word cast = Apply({Op::kCast, DataType::kInt64, type_}, std::get<int64_t>(*key));
      numbers_.insert(CanonicalKeyOfWord(type_, Narrow(type_, cast)));
    }
  }

  DataType type_;
  std::set<Word> numbers_;
  std::set<std::string, std::less<>> texts_ = {"", "nan", "None"};
};

bool HaveSameSeeds(const TableView& a, const TableView& b) {
  return a.coder.low_seed == b.coder.low_seed && a.coder.high_seed == b.coder.high_seed &&
         a.text_seed == b.text_seed && a.packs_text == b.packs_text;
}

// A vector's key gets a position after those of the vectors that the table was built with.
absl::StatusOr<DeltaIndex> IndexOf(const TableChanges& net, const UpdatableTable& table,
                                   const TableView& base) {
  const auto& [keys, values] = net.set;
  TableSource set{table.key_type, values.type.dtype, keys.data.data(), values.data.data(),
                  keys.size()};
  const bool has_vectors = table.value_type.rank() > 0;
  std::vector<int64_t> positions(has_vectors ? keys.size() : 0);
  std::iota(positions.begin(), positions.end(), table.size);
  if (has_vectors) {
    set.value_type = DataType::kInt64;
    set.values = positions.data();
  }
  return DeltaIndex::Build(base, set, net.deleted.data.data(), net.deleted.size(),
                           has_vectors ? values.data : HostBuffer());
}

}  // namespace

Overlay::Overlay(Model model, std::vector<UpdatableTable> tables)
    : model_(std::move(model)), tables_(std::move(tables)) {
  const LoadedModel& loaded = *model_.loaded_;
  for (const auto* program : {&loaded.main, &loaded.on_cpu, &loaded.for_overrides}) {
    if (*program != nullptr) programs_.push_back(program->get());
  }
}

bool Overlay::CanTake(const TableChanges& changes) const {
  const Plan& plan = model_.plan();
  const size_t place = PlaceOf(plan, changes.table);
  if (place == plan.tables.size()) return false;
  const PlanTable& table = plan.tables[place];
  // A table of one key may have been taken for an imputer's.
  if (table.key_type != changes.set.keys.type.dtype || !table.is_vocabulary || table.keys == 1)
    return false;
  const MissingKeys missing(plan, table);
  return !missing.AreAmong(changes.set.keys) && !missing.AreAmong(changes.deleted);
}

absl::StatusOr<Overlay::Changed> Overlay::Build(
    const UpdatableTable& table, std::span<const TableChanges* const> changes) const {
  Changed changed;
  FENC_ASSIGN_OR_RETURN(changed.net, Combine(changes));
  std::optional<DeltaIndex> index;
  TableView indexed_for;
  for (const Program* program : programs_) {
    const size_t place = PlaceOf(program->plan(), table.name);
    const TableView& base = program->loaded_tables().views[place];
    if (!index || !HaveSameSeeds(base, indexed_for)) {
      FENC_ASSIGN_OR_RETURN(index, IndexOf(changed.net, table, indexed_for = base));
    }
    Backend& backend = *model_.runtime().backends()[program->plan().tables[place].device];
    FENC_ASSIGN_OR_RETURN(const HostBuffer image, HostBuffer::Allocate(index->bytes()));
    FENC_ASSIGN_OR_RETURN(const DeviceMemory memory, backend.AllocateBesideWork(image.size()));
    changed.views[program] = index->Place(base, image.data(), memory.get());
    changed.memory.push_back(memory);
    FENC_RETURN_IF_ERROR(backend.Copy(memory.get(), image.data(), image.size()));
  }
  return changed;
}

absl::StatusOr<Snapshot> Overlay::SnapshotOf(
    const std::map<std::string, std::shared_ptr<const Changed>>& changed) const {
  Snapshot snapshot;
  for (const auto& [name, table] : changed) snapshot.memory.push_back(table);
  for (const Program* program : programs_) {
    TableViews& tables = snapshot.tables[program] = program->loaded_tables();
    for (const auto& [name, table] : changed)
      tables.views[PlaceOf(program->plan(), name)] = table->views.at(program);
    if (tables.on_gpu == nullptr) continue;
    Backend& gpu = *model_.runtime().backends().cuda;
    const auto bytes = static_cast<int64_t>(std::span(tables.views).size_bytes());
    FENC_ASSIGN_OR_RETURN(const DeviceMemory copy, gpu.AllocateBesideWork(bytes));
    FENC_RETURN_IF_ERROR(gpu.Copy(copy.get(), tables.views.data(), bytes));
    tables.on_gpu = reinterpret_cast<const TableView*>(copy.get());
    snapshot.memory.push_back(copy);
  }
  return snapshot;
}

absl::Status Overlay::Take(std::span<const TableChanges* const> changes, int64_t update) {
  std::map<std::string, std::vector<const TableChanges*>> by_table;
  for (const TableChanges* each : changes) {
    std::vector<const TableChanges*>& list = by_table[each->table];
    if (list.empty() && changed_.contains(each->table))
      list.push_back(&changed_.at(each->table)->net);
    list.push_back(each);
  }
  auto changed = changed_;
  for (const auto& [name, list] : by_table) {
    FENC_ASSIGN_OR_RETURN(const UpdatableTable* table, FindTable(tables_, name));
    FENC_ASSIGN_OR_RETURN(Changed built, Build(*table, list));
    changed[name] = std::make_shared<const Changed>(std::move(built));
  }
  FENC_ASSIGN_OR_RETURN(Snapshot snapshot, SnapshotOf(changed));
  snapshot.update = update;
  model_.loaded_->latest.Set(
      published_.emplace_back(std::make_shared<const Snapshot>(std::move(snapshot))));
  changed_ = std::move(changed);
  return absl::OkStatus();
}

void Overlay::Tidy() {
  std::erase_if(published_,
                [](const std::shared_ptr<const Snapshot>& each) { return each.use_count() == 1; });
}

int64_t Overlay::bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, table] : changed_) bytes += table->net.bytes();
  return bytes;
}

}  // namespace fenc
