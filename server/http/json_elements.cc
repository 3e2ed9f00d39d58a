#include "server/http/json_elements.h"

#include <charconv>
#include <cmath>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/core/word.h"
#include "server/http/json_parser.h"

namespace fenc {
namespace {

namespace json = simdjson::ondemand;

// Such as -2.2250738585072014e-308, with its comma.
constexpr int64_t kLongestNumber = 26;

template <typename T>
bool ParseWhole(std::string_view token, T& number) {
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), number);
  return error == std::errc() && end == token.data() + token.size();
}

// Python writes NaN and Infinity, though JSON has neither. Others write null for NaN.
template <typename T>
bool ParseFloat(std::string_view token, T& number) {
  if (ParseWhole(token, number)) return true;
  double wide = NAN;
  // This also takes what is too small for T, and what is too large for any type.
  if (token != "null" && !absl::SimpleAtod(token, &wide)) return false;
  number = static_cast<T>(wide);
  return std::isinf(number) == std::isinf(wide);
}

// To the odd one of its two neighbours, unless it is exact. Rounding that to FP16 gives what
// rounding the number itself would.
float RoundToOdd(double number) {
  const auto nearest = static_cast<float>(number);
  if (nearest == number || BitCast<uint32_t>(nearest) % 2 == 1) return nearest;
  return std::nextafter(nearest, number < nearest ? -INFINITY : INFINITY);
}

template <typename T>
bool ParseElement(std::string_view token, T& element) {
  if constexpr (std::is_same_v<T, Half>) {
    double number = 0;
    if (!ParseFloat(token, number)) return false;
    element = Half(RoundToOdd(number));
    return std::isinf(static_cast<float>(element)) == std::isinf(number);
  } else if constexpr (std::is_floating_point_v<T>) {
    return ParseFloat(token, element);
  } else {
    // JavaScript can keep a 64-bit integer only as a string.
    if (token.size() > 2 && token.front() == '"' && token.back() == '"')
      token = token.substr(1, token.size() - 2);
    if (ParseWhole(token, element)) return true;
    // Such as 3.0. From 2^53 on, a float may have lost digits already. Below that, FP64 could
    // still round a fraction away.
    long double number = 0;
    if (!ParseWhole(token, number) || number != std::trunc(number) || std::abs(number) >= 0x1p53)
      return false;
    element = static_cast<T>(static_cast<int64_t>(number));
    return static_cast<long double>(element) == number;
  }
}

// Calls take(position, value) for each element, in order.
template <typename Take>
class Walker {
 public:
  Walker(const TensorType& type, Take take) : type_(type), take_(take) {}

  absl::Status Walk(json::array array, int axis) {
    int64_t length = 0;
    bool is_nested = false;
    for (json::value value : array) {
      const bool is_array = value.raw_json_token().starts_with('[');
      if (length++ == 0) is_nested = is_array;
      const bool fits = is_array ? axis + 1 < type_.rank() : axis == 0 || axis + 1 == type_.rank();
      if (is_array != is_nested || !fits) return WrongNesting();
      if (!is_array && taken_ == size_) return Invalid(ToString(type_), " has too many values");
      FENC_RETURN_IF_ERROR(is_array ? Walk(value.get_array(), axis + 1) : take_(taken_++, value));
    }
    if ((is_nested || axis > 0) && length != type_.shape[axis]) return WrongNesting();
    if (axis > 0 || taken_ == size_) return absl::OkStatus();
    return Invalid(ToString(type_), " needs ", size_, " values, got ", taken_);
  }

 private:
  absl::Status WrongNesting() const {
    return Invalid("its data is neither flat nor nested as ", FormatShape(type_.shape));
  }

  const TensorType& type_;
  const int64_t size_ = Product(type_.shape);
  Take take_;
  int64_t taken_ = 0;
};

absl::Status NotAnArray() { return Invalid("its data is not a JSON array: ", kBadSyntax); }

absl::Status BadElement(int64_t position, std::string_view token, DataType type) {
  return Invalid("element ", position, " is ", Quote(token), ", which ", NameOf(type),
                 " cannot hold");
}

absl::StatusOr<HostBuffer> ReadStrings(json::array array, const TensorType& type, int64_t& bytes) {
  std::vector<std::string_view> strings(Product(type.shape));
  const auto take = [&](int64_t position, json::value value) {
    const std::string_view token = value.raw_json_token();
    if (!token.starts_with('"')) {
      return Invalid("element ", position, " is ", Quote(absl::StripAsciiWhitespace(token)),
                     "; BYTES takes strings");
    }
    if (value.get_string().get(strings[position]) != simdjson::SUCCESS)
      return Invalid("element ", position, " has a bad escape; a backslash is written as two");
    bytes += std::ssize(strings[position]);
    return absl::OkStatus();
  };
  FENC_RETURN_IF_ERROR(Walker(type, take).Walk(array, 0));
  return CopyTexts(strings);
}

template <typename T>
bool ParseElement(std::string_view token, DataType type, T& element) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (type == DataType::kBool) {
      element = token == "true" || token == "1";
      return element == 1 || token == "false" || token == "0";
    }
  }
  return ParseElement(token, element);
}

// Most arrays are flat and right, and need no parser. False for any other.
template <typename T>
bool ReadFlatNumbers(std::string_view array, DataType type, std::span<T> elements) {
  array = absl::StripAsciiWhitespace(array).substr(1);
  for (T& element : elements) {
    const size_t end = array.find(&element == &elements.back() ? ']' : ',');
    if (end == std::string_view::npos ||
        !ParseElement(absl::StripAsciiWhitespace(array.substr(0, end)), type, element))
      return false;
    array.remove_prefix(end + 1);
  }
  return array.empty();
}

template <typename T>
absl::Status ReadNumbers(std::string_view array, const TensorType& type, T* elements) {
  if (ReadFlatNumbers(array, type.dtype, std::span(elements, Product(type.shape))))
    return absl::OkStatus();
  const auto take = [&](int64_t position, json::value value) {
    const std::string_view token = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
    return ParseElement(token, type.dtype, elements[position])
               ? absl::OkStatus()
               : BadElement(position, token, type.dtype);
  };
  return Walker(type, take).Walk(JsonDocument(array).root().get_array(), 0);
}

// JSON has no NaN or infinity. NumPy reads null as NaN, and Python and JavaScript read 2e308 as
// infinity.
template <typename T>
char* WriteNumber(T number, char* to) {
  const auto write = [&](std::string_view text) { return to + text.copy(to, text.size()); };
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return write("null");
    if (std::isinf(number)) return write(number > 0 ? "2e308" : "-2e308");
    if (number == 0 && std::signbit(number)) return write("-0.0");
    // Written in full, it would be read as an integer that no 64 bits hold.
    if (std::abs(number) >= 0x1p53)
      return std::to_chars(to, to + kLongestNumber, number, std::chars_format::scientific).ptr;
    // Clients read a number as FP64 first. The shortest digits of this one FP32 then round wrongly.
    if (std::is_same_v<T, float> && std::abs(number) == 7.038531e-26F)
      return write(number > 0 ? "7.0385307e-26" : "-7.0385307e-26");
  }
  return std::to_chars(to, to + kLongestNumber, number).ptr;
}

template <typename T>
void AppendNumbers(DataType type, std::span<const T> elements, std::string& json) {
  for (const T element : elements) {
    char text[kLongestNumber + 1];
    char* end = nullptr;
    if constexpr (std::is_same_v<T, Half>) {
      end = WriteNumber(static_cast<float>(element), text);
    } else if (type == DataType::kBf16) {
      end = WriteNumber(BitCast<float>(static_cast<uint32_t>(element) << 16), text);
    } else if (type == DataType::kBool) {
      const std::string_view word = element != 0 ? "true" : "false";
      end = text + word.copy(text, word.size());
    } else {
      end = WriteNumber(element, text);
    }
    *end++ = ',';
    json.append(text, end - text);
  }
}

}  // namespace

absl::Status ReadJsonNumbers(std::string_view array, const TensorType& type, void* elements) try {
  if (type.dtype == DataType::kBf16) return Invalid("BF16 must be sent as binary data");
  absl::Status status;
  WithStoredType(type.dtype, [&]<typename T>(T) {
    status = ReadNumbers(array, type, static_cast<T*>(elements));
  });
  return status;
} catch (const simdjson::simdjson_error&) {
  return NotAnArray();
}

absl::StatusOr<HostBuffer> ReadJsonStrings(std::string_view array, const TensorType& type,
                                           int64_t& bytes) try {
  return ReadStrings(JsonDocument(array).root().get_array(), type, bytes);
} catch (const simdjson::simdjson_error&) {
  return NotAnArray();
}

int64_t JsonBytesAtMost(const TensorType& type, const HostBuffer& data) {
  constexpr int64_t kLongestEscape = 6;
  const int64_t each = SizeOf(type.dtype) == 1 ? 6 : SizeOf(type.dtype) < 8 ? 17 : kLongestNumber;
  return 2 + (type.dtype == DataType::kBytes ? kLongestEscape * data.size()
                                             : each * Product(type.shape));
}

absl::Status AppendJsonElements(const TensorType& type, const HostBuffer& data, std::string& json) {
  const int64_t size = Product(type.shape);
  json += '[';
  if (type.dtype == DataType::kBytes) {
    Text next = data.data<char>();
    for (int64_t i = 0; i < size; ++i) {
      const std::string_view text = ViewOf(next);
      if (!IsUtf8(text))
        return Invalid("element ", i, " is not UTF-8, so JSON cannot hold it; ask for binary_data");
      AppendJsonString(text, json);
      json += ',';
      next = text.data() + text.size();
    }
  } else {
    WithStoredType(type.dtype, [&]<typename T>(T) {
      AppendNumbers(type.dtype, std::span(data.data<const T>(), size), json);
    });
  }
  if (size > 0) json.pop_back();
  json += ']';
  return absl::OkStatus();
}

}  // namespace fenc
