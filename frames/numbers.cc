// Each run is first widened to int64, uint64 or double, which hold every number exactly. That takes
// a loop for each type and one for each wide type and input type, and not one for every pair.

#include "frames/numbers.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

namespace fenc::frames {
namespace {

template <typename T>
constexpr bool kIsFloat = !std::is_integral_v<T>;

template <typename T>
using WideOf =
    std::conditional_t<kIsFloat<T>, double,
                       std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>>;

// From here on a float has gaps between whole numbers, so an ID may have been rounded already.
constexpr double FirstInexact(DataType type) {
  return type == DataType::kFp16 ? 0x1p11 : type == DataType::kFp32 ? 0x1p24 : 0x1p53;
}

template <typename From>
void Widen(const Column& column, const Run& run, const int64_t* positions, WideOf<From>* wide) {
  const auto* const elements = static_cast<const char*>(run.values().buffers[1]);
  const int64_t offset = run.values().offset;
  const bool is_bits = column.storage() == Storage::kBits;
  for (int i = 0, size = run.size; i < size; ++i) {
    From value{};
    if (positions[i] != kNull && is_bits) {
      value = BitAt(elements, offset + positions[i]) ? 1 : 0;
    } else if (positions[i] != kNull) {
      // NumPy's arrays need not be aligned.
      std::memcpy(&value, elements + (offset + positions[i]) * sizeof(From), sizeof(From));
    }
    wide[i] = static_cast<WideOf<From>>(value);  // NOLINT(bugprone-signed-char-misuse): a number.
  }
}

// Whether `to` is then exactly `from`.
template <typename To, typename Wide>
bool Narrow(Wide from, To& to, double first_inexact) {
  if constexpr (kIsFloat<To>) {
    to = static_cast<To>(from);
    if constexpr (kIsFloat<Wide>) return to == from || std::isnan(from);
    // The conversion back is defined only within the integer's range.
    const auto real = static_cast<double>(to);
    return std::isfinite(real) && real < static_cast<double>(std::numeric_limits<Wide>::max()) &&
           static_cast<Wide>(real) == from;
  } else if constexpr (kIsFloat<Wide>) {
    return std::abs(from) < first_inexact &&
           from == static_cast<double>(static_cast<int64_t>(from)) &&
           Narrow(static_cast<int64_t>(from), to, first_inexact);
  } else {
    to = static_cast<To>(from);
    return std::in_range<To>(from);
  }
}

template <typename T>
std::string Digits(T value) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value).ptr};
}

class Reader {
 public:
  Reader(const Column& column, const InputColumn& input, const ReadRules& rules)
      : column_(column), input_(input), rules_(rules) {}

  template <typename To, typename Wide>
  absl::Status Store(const Run& run, const int64_t* positions, const Wide* wide, To* target,
                     int64_t stride) const {
    const bool is_bool = input_.datatype == DataType::kBool;
    const double first_inexact = FirstInexact(column_.datatype());
    for (int i = 0; i < run.size; ++i) {
      To& cell = target[i * stride];
      const bool fits = positions[i] != kNull && Narrow(wide[i], cell, first_inexact);
      if (fits && (!is_bool || cell <= 1)) [[likely]]
        continue;
      if (positions[i] != kNull && !std::isnan(static_cast<double>(wide[i]))) {
        if (!MayRound(static_cast<double>(wide[i]), static_cast<double>(cell))) {
          return LossError(run.row + i, static_cast<double>(wide[i]), Digits(wide[i]),
                           static_cast<double>(cell));
        }
      } else if constexpr (kIsFloat<To>) {
        cell = static_cast<To>(NAN);
      } else {
        const auto* stand_in = input_.null ? std::get_if<int64_t>(&*input_.null) : nullptr;
        if (stand_in == nullptr) return NullError(column_, rules_, run.row + i);
        cell = static_cast<To>(*stand_in);
      }
    }
    return absl::OkStatus();
  }

 private:
  bool IsKey(double value) const { return input_.holds_keys && value == std::trunc(value); }

  bool MayRound(double value, double rounded) const {
    return rules_.rounds && IsFloat(input_.datatype) && std::isfinite(rounded) && !IsKey(value);
  }

  absl::Status LossError(int64_t row, double value, const std::string& digits,
                         double rounded) const {
    const char* type = NameOf(input_.datatype);
    const auto error = [&](const auto&... problem) {
      return CellError(column_, rules_, row, digits, problem...);
    };
    if (!IsFloat(input_.datatype)) {
      if (value != std::trunc(value))
        return error(" is not a whole number, and the model takes ", type);
      if (IsFloat(column_.datatype()) && std::abs(value) >= FirstInexact(column_.datatype())) {
        return error(
            " is a float, and may have lost digits; keep the column as integers, with nulls for "
            "missing ones");
      }
    } else if (std::isfinite(rounded) && IsKey(value)) {
      return error(
          " is a table's key, but ", type, " would round it to ", Digits(rounded),
          ", which is another key; export the model with an integer input for this column");
    } else if (std::isfinite(rounded)) {
      return error(" would be rounded to ", Digits(rounded), " as the model's ", type,
                   "; cast the column as training did, or pass ", rules_.rounding_option);
    }
    return error(" is out of range for the model's ", type);
  }

  const Column& column_;
  const InputColumn& input_;
  const ReadRules& rules_;
};

}  // namespace

absl::Status NullError(const Column& column, const ReadRules& rules, int64_t row) {
  return CellError(
      column, rules, row,
      "it is null, and no value stands for that here: no table or imputer reads the column, the "
      "model refuses unknown keys, or it also computes with the column; fill it in");
}

absl::Status ReadNumbers(const Column& column, const InputColumn& input, const ReadRules& rules,
                         int64_t first, int64_t count, void* target, int64_t stride) {
  const Reader reader(column, input, rules);
  return column.ForEachRun(first, count, [&](const Run& run) {
    int64_t positions[kRunCells];
    FENC_RETURN_IF_ERROR(column.Locate(run, positions));
    return WithNumberType(column.datatype(), [&]<typename From>(From) {
      WideOf<From> wide[kRunCells];
      Widen<From>(column, run, positions, wide);
      return WithNumberType(input.datatype, [&]<typename To>(To) {
        return reader.Store(run, positions, wide,
                            static_cast<To*>(target) + (run.row - first) * stride, stride);
      });
    });
  });
}

void MarkNans(const Column& column, const Run& run, int64_t* positions) {
  WithNumberType(column.datatype(), [&]<typename From>(From) {
    WideOf<From> wide[kRunCells];
    Widen<From>(column, run, positions, wide);
    for (int i = 0; i < run.size; ++i) {
      if (std::isnan(static_cast<double>(wide[i]))) positions[i] = kNull;
    }
  });
}

}  // namespace fenc::frames
