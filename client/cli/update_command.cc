#include "client/cli/update_command.h"

#include "base/quote.h"
#include "base/status.h"
#include "client/cli/progress.h"
#include "client/table/table.h"
#include "client/table/vectors.h"
#include "engine/updates/stored_model.h"
#include "engine/updates/writer.h"

namespace fenc::client {
namespace {

// Collects a list's elements as cells give them.
class ListBuilder {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): GCC takes a move of its shape for a read of no value.
  explicit ListBuilder(const TensorType& one) : type_(one) {}

  void Append(std::string_view element) {
    bytes_.insert(bytes_.end(), element.begin(), element.end());
    ends_.push_back(bytes_.size());
  }

  Literal Finish() && {
    type_.shape.insert(type_.shape.begin(), std::ssize(ends_));
    if (type_.dtype != DataType::kBytes) return {type_, HostBuffer::Of(std::move(bytes_))};
    std::vector<std::string_view> strings;
    strings.reserve(ends_.size());
    for (size_t start = 0; const size_t end : ends_) {
      strings.emplace_back(bytes_.data() + start, end - start);
      start = end;
    }
    return Literal::Texts(strings, type_.shape);
  }

 private:
  TensorType type_;
  std::vector<char> bytes_;
  std::vector<size_t> ends_;
};

// It has values only if the source names their column.
absl::StatusOr<Entries> ReadCells(const TableSource& source, const UpdatableTable& table) {
  ListBuilder keys({table.key_type});
  ListBuilder values(table.value_type);
  std::string element;
  const auto add = [&](const RowReader& row) {
    FENC_RETURN_IF_ERROR(ParseEntry(
        row, kKeyColumn, table.has_unsigned_keys ? DataType::kUint64 : table.key_type, element));
    keys.Append(element);
    if (source.value.empty()) return absl::OkStatus();
    FENC_RETURN_IF_ERROR(ParseEntry(row, kValueColumn, table.value_type.dtype, element));
    values.Append(element);
    return absl::OkStatus();
  };
  FENC_ASSIGN_OR_RETURN(const auto reader, ScanRows(source, "reading", add));
  PrintNotes(*reader);
  return Entries{std::move(keys).Finish(), std::move(values).Finish()};
}

absl::StatusOr<Entries> ReadEntries(TableSource source, const UpdatableTable& table) {
  FENC_ASSIGN_OR_RETURN(const bool has_vectors, HasVectors(source));
  if (has_vectors != (table.value_type.rank() > 0)) {
    return Invalid("table ", Quote(table.name),
                   has_vectors
                       ? " has no vectors; give a column of single values as --value"
                       : " has vectors; give --vectors, or a Parquet column of lists as --value");
  }
  if (!has_vectors) return ReadCells(source, table);
  FENC_ASSIGN_OR_RETURN(Entries entries, ReadCells({source.path, source.csv, source.key}, table));
  ListBuilder vectors(table.value_type);
  source.value_type = table.value_type.dtype;
  const auto add = [&](DataType type, std::string_view vector) {
    vectors.Append(vector);
    const int64_t width = std::ssize(vector) / SizeOf(type);
    if (width == table.value_type.shape[0]) return absl::OkStatus();
    return Invalid("its vectors have ", width, " numbers, but the table's have ",
                   table.value_type.shape[0]);
  };
  FENC_RETURN_IF_ERROR(ReadVectors(source, entries.keys.size(), add).status());
  entries.values = std::move(vectors).Finish();
  return entries;
}

absl::StatusOr<TableChanges> ReadChanges(const UpdateArguments& arguments,
                                         std::span<const UpdatableTable> tables) {
  const std::string& name = !arguments.table.empty() ? arguments.table
                            : tables.size() == 1     ? tables[0].name
                                                     : arguments.key;
  const absl::StatusOr<const UpdatableTable*> found = FindTable(tables, name);
  if (!found.ok()) {
    return Invalid(arguments.model, ": ", found.status().message(),
                   tables.empty() ? "" : "; name one with --table");
  }
  const UpdatableTable& table = **found;
  TableChanges changes = table.NoChanges();
  if (!arguments.set_file.empty()) {
    FENC_ASSIGN_OR_RETURN(
        changes.set, ReadEntries({arguments.set_file, arguments.csv, arguments.key, arguments.value,
                                  arguments.vectors},
                                 table));
  }
  if (!arguments.delete_file.empty()) {
    FENC_ASSIGN_OR_RETURN(const Entries deleted,
                          ReadCells({arguments.delete_file, arguments.csv, arguments.key}, table));
    changes.deleted = deleted.keys;
  }
  return changes;
}

}  // namespace

absl::Status RunUpdate(const UpdateArguments& arguments, std::ostream& out) {
  absl::StatusOr<UpdateWriter> writer = UpdateWriter::Open(arguments.model);
  FENC_RETURN_IF_ERROR(Annotate(writer.status(), arguments.model));
  if (!arguments.set_file.empty() || !arguments.delete_file.empty()) {
    FENC_ASSIGN_OR_RETURN(const TableChanges changes, ReadChanges(arguments, writer->tables()));
    const absl::StatusOr<int64_t> number = writer->Write({changes});
    FENC_RETURN_IF_ERROR(Annotate(number.status(), arguments.model));
    out << "update " << *number << ": " << changes.set.keys.size() << " set and "
        << changes.deleted.size() << " deleted in table " << Quote(changes.table) << '\n'
        << std::flush;
  }
  if (arguments.compacts) return Annotate(Compact(writer->model_file()), arguments.model);
  if (const absl::Status folded = writer->CompactIfDue(); !folded.ok())
    PrintNote(absl::StrCat("the update is stored, but compaction failed: ", folded.message()));
  return absl::OkStatus();
}

}  // namespace fenc::client
