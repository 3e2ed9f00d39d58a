#include "engine/hints/stand_ins.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/cpu/kernels.h"

namespace fenc {
namespace {

// To find an integer that is in no table, this many are tried from each end of the column's range.
constexpr int kUnknownKeyTrials = 32;

class Chooser {
 public:
  // `empty_text` chooses for a cell that may be null or the empty string.
  Chooser(const Plan& plan, std::span<const Index> indexes, bool is_text, bool empty_text)
      : plan_(plan), indexes_(indexes), is_text_(is_text), empty_text_(empty_text) {}

  StandIns ForInput(const std::vector<std::optional<ColumnReaders>>& columns) const {
    StandIns stand_ins;
    for (const auto& column : columns) stand_ins.push_back(column ? Choose(*column) : std::nullopt);
    if (std::ranges::adjacent_find(stand_ins, std::not_equal_to()) == stand_ins.end())
      stand_ins.resize(1);
    return stand_ins;
  }

 private:
  std::optional<KeyValue> Choose(const ColumnReaders& column) const {
    const bool is_key = !column.tables.empty() || !column.imputed.empty();
    if (column.used_as_number || (!is_key && !empty_text_)) return std::nullopt;
    // An empty string that the vocabulary behind an imputer knows is a value, and must reach it.
    const bool imputes = !empty_text_ || std::ranges::none_of(column.tables_after_imputer,
                                                              [&](int t) { return Has(t, ""); });
    for (const KeyValue& candidate : Candidates(column)) {
      const bool suits_imputers =
          imputes ? std::ranges::count(column.imputed, candidate) == std::ssize(column.imputed)
                  : candidate == KeyValue("");
      if (suits_imputers && SuitsOtherReaders(column, candidate)) return candidate;
    }
    return std::nullopt;
  }

  std::vector<KeyValue> Candidates(const ColumnReaders& column) const {
    std::vector<KeyValue> candidates;
    if (!column.imputed.empty()) candidates.push_back(column.imputed[0]);
    if (is_text_) {
      candidates.insert(candidates.end(), {"", "nan", "None"});
      return candidates;
    }
    for (int i = 0; i < kUnknownKeyTrials; ++i)
      candidates.insert(candidates.end(), {column.lowest + i, column.highest - i});
    std::erase_if(candidates, [&](const KeyValue& key) {
      return std::get<int64_t>(key) < column.lowest || std::get<int64_t>(key) > column.highest;
    });
    return candidates;
  }

  bool SuitsOtherReaders(const ColumnReaders& column, const KeyValue& candidate) const {
    // Whether `key` is the imputer's marker, as in its own comparison or a missing indicator's.
    const auto tests_for_missing = [&](const std::optional<KeyValue>& key) {
      return !column.imputed.empty() && key == column.imputed[0];
    };
    const auto suits_comparison = [&](const KeyValue& key) {
      const bool is_missing_key = SpellsMissing(key) && (empty_text_ || key != KeyValue(""));
      return tests_for_missing(key) || (key == candidate) == is_missing_key;
    };
    const auto suits_table = [&](const TableReader& reader) {
      const PlanTable& table = plan_.tables[reader.table];
      if ((table.keys == 1 || !table.is_vocabulary) && tests_for_missing(table.marker)) return true;
      // The table's missing key is NaN, which no integer that a client sends can be cast to.
      const DataType type = table.key_type;
      if (IsFloat(type) && Finds(reader.table, Literal::Scalar(type, ConvertedWord(NAN, type))))
        return false;
      if (const std::optional<KeyValue> key = MissingKeyOf(reader)) return key == candidate;
      return !reader.unknown_fails && !Has(reader.table, candidate);
    };
    return std::ranges::all_of(column.compared_with, suits_comparison) &&
           std::ranges::all_of(column.tables, suits_table);
  }

  std::optional<KeyValue> MissingKeyOf(const TableReader& reader) const {
    if (!is_text_) {
      // skl2onnx casts a one-hot encoder's category NaN to this. Elsewhere it is an ordinary key.
      constexpr int64_t kCastNan = INT64_MIN;
      if (reader.is_one_hot && Has(reader.table, kCastNan)) return kCastNan;
      return std::nullopt;
    }
    if (empty_text_ && Has(reader.table, "")) return "";
    for (const char* key : {"nan", "None"}) {
      if (Has(reader.table, key)) return key;
    }
    return std::nullopt;
  }

  bool Has(int table, const KeyValue& key) const {
    if (const auto* text = std::get_if<std::string>(&key))
      return Finds(table, Literal::Texts({{*text}}, {}));
    const DataType type = plan_.tables[table].key_type;
    const int64_t integer = std::get<int64_t>(key);
    const Word word = Apply({Op::kCast, DataType::kInt64, type}, integer);
    return Finds(table, Literal::Scalar(type, word));
  }

  bool Finds(int table, const Literal& key) const {
    const LookupStep step{
        .count = 1, .key_type = key.type.dtype, .value_type = plan_.tables[table].value_type};
    Word value = 0;
    const void* const keys[] = {key.data.data()};
    void* const values[] = {&value};
    StepStatus status;
    cpu::Run(step, {.inputs = keys,
                    .outputs = values,
                    .tables = {&indexes_[table].view, 1},
                    .table_statuses = &status});
    return status.unknown_keys == 0;
  }

  const Plan& plan_;
  std::span<const Index> indexes_;
  bool is_text_;
  bool empty_text_;
};

}  // namespace

void ChooseStandIns(const InputReaders& readers, std::span<const Index> indexes, Plan& plan) {
  for (size_t i = 0; i < readers.size(); ++i) {
    Port& input = plan.inputs[i];
    if (readers[i].empty() || !input.hints.null.empty()) continue;  // The model may declare one.
    const bool is_text = plan.TypeOf(input).dtype == DataType::kBytes;
    input.hints.null = Chooser(plan, indexes, is_text, /*empty_text=*/false).ForInput(readers[i]);
    if (!is_text) continue;
    input.hints.empty_text =
        Chooser(plan, indexes, is_text, /*empty_text=*/true).ForInput(readers[i]);
  }
}

}  // namespace fenc
