#include "engine/fusion/columns/column_compiler.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "engine/fusion/columns/plain_column.h"

namespace fenc {
namespace {

class Compiler {
 public:
  Compiler(const std::vector<Formula>& formulas, const std::vector<int>& columns)
      : formulas_(formulas), columns_(columns), groups_(columns.size()) {
    std::iota(groups_.begin(), groups_.end(), 0);
  }

  int64_t formulas_visited() const { return std::ssize(states_); }

  std::optional<ColumnPrograms> Run() {
    for (int column = 0; column < std::ssize(columns_); ++column) {
      Count(columns_[column], column);
      states_[columns_[column]].columns.push_back(column);
    }
    std::map<int, std::vector<int>> programs;
    for (int column = 0; column < std::ssize(columns_); ++column)
      programs[GroupOf(column)].push_back(column);
    for (const auto& [group, members] : programs) {
      std::optional<PlainColumn> plain = MatchPlainColumn(formulas_, columns_[members[0]]);
      if (plain && members.size() == 1) {
        plain->output_column = members[0];
        result_.plain.push_back(*plain);
        continue;
      }
      result_.starts.push_back(static_cast<int32_t>(result_.instructions.size()));
      for (const int column : members) Release(columns_[column], Emit(columns_[column]));
    }
    result_.starts.push_back(static_cast<int32_t>(result_.instructions.size()));
    return too_many_registers_ ? std::nullopt : std::optional(std::move(result_));
  }

 private:
  struct State {
    int readers = 0;
    int first_column = 0;
    int reg = -1;              // Its register, once it has been computed.
    std::vector<int> columns;  // The output columns that it has yet to be stored in.
  };

  int GroupOf(int column) {
    while (groups_[column] != column) column = groups_[column] = groups_[groups_[column]];
    return column;
  }

  // Counts each formula's readers, and groups the columns that share one. Loads are not shared:
  // repeating one for each reader is cheap, and frees a register.
  void Count(int id, int column) {
    if (id == Formula::kConstant || formulas_[id].is_load()) return;
    State& state = states_[id];
    if (state.readers++ > 0) {
      const int mine = GroupOf(column);
      groups_[mine] = GroupOf(state.first_column);
      return;
    }
    state.first_column = column;
    for (const int operand : formulas_[id].operands) Count(operand, column);
  }

  void Release(int id, int reg) {
    if (formulas_[id].is_load() || --states_[id].readers == 0) busy_ &= ~(1U << reg);
  }

  // Returns the register that holds the formula.
  int Emit(int id) {
    const Formula& formula = formulas_[id];
    State& state = states_[id];
    if (state.reg >= 0) return state.reg;

    // The tallest operand goes first, so that few results wait in registers.
    std::array order = {2, 1, 0};
    std::ranges::stable_sort(order, std::greater(), [&](int i) {
      return formula.operands[i] == Formula::kConstant ? -1 : formulas_[formula.operands[i]].height;
    });
    ColumnInstruction instruction = formula.instruction;
    for (const int i : order) {
      if (formula.operands[i] != Formula::kConstant)
        instruction.sources[i] = static_cast<int8_t>(Emit(formula.operands[i]));
    }
    for (const int i : order) {
      if (formula.operands[i] != Formula::kConstant)
        Release(formula.operands[i], instruction.sources[i]);
    }
    too_many_registers_ |= std::countr_one(busy_) >= kColumnRegisters;
    const int reg = std::min(std::countr_one(busy_), kColumnRegisters - 1);
    busy_ |= 1U << reg;
    if (!formula.is_load()) state.reg = reg;
    instruction.target = reg;
    result_.instructions.push_back(instruction);
    for (const int column : std::exchange(state.columns, {})) Store(reg, column);
    return reg;
  }

  void Store(int reg, int column) {
    if (result_.instructions.back().output_column >= 0) {
      ColumnInstruction& copy = result_.instructions.emplace_back();
      copy.sources[0] = static_cast<int8_t>(reg);
      copy.target = reg;
    }
    result_.instructions.back().output_column = column;
  }

  const std::vector<Formula>& formulas_;
  const std::vector<int>& columns_;
  std::vector<int> groups_;  // A union-find forest, by column.
  std::map<int, State> states_;
  uint32_t busy_ = 0;
  bool too_many_registers_ = false;
  ColumnPrograms result_;
};

}  // namespace

std::optional<ColumnPrograms> CompileColumns(const std::vector<Formula>& formulas,
                                             const std::vector<int>& columns,
                                             int64_t& visits_left) {
  Compiler compiler(formulas, columns);
  std::optional<ColumnPrograms> programs = compiler.Run();
  visits_left -= compiler.formulas_visited();
  return programs;
}

}  // namespace fenc
