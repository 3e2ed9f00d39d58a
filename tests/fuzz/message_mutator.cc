#include "tests/fuzz/message_mutator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include <google/protobuf/reflection.h>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace fenc {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Field {
  Message* message;
  const FieldDescriptor* descriptor;
};

class Mutator {
 public:
  Mutator(std::span<const std::string> words, unsigned seed) : words_(words), dice_(seed) {}

  bool OneIn(size_t count) { return Below(count) == 0; }

  void MutateOneField(Message& root) {
    fields_.clear();
    strings_.clear();
    Collect(root);
    if (fields_.empty()) return;
    const Field field = fields_[Below(fields_.size())];
    if (OneIn(20)) {
      field.message->GetReflection()->ClearField(field.message, field.descriptor);
    } else if (!field.descriptor->is_repeated() || OneIn(2) || !Rearrange(field)) {
      ChangeValue(field);
    }
  }

 private:
  using Reflection = google::protobuf::Reflection;

  size_t Below(size_t count) { return dice_() % count; }

  // Finds the fields that are set, a few that are not, and the names in use.
  void Collect(Message& message) {
    const Reflection& access = *message.GetReflection();
    const google::protobuf::Descriptor& schema = *message.GetDescriptor();
    if (schema.field_count() > 0 && OneIn(4))
      fields_.push_back({&message, schema.field(static_cast<int>(Below(schema.field_count())))});
    std::vector<const FieldDescriptor*> present;
    access.ListFields(message, &present);
    for (const FieldDescriptor* field : present) {
      // A changed name or a lost part is usually refused at once; numbers get further.
      const bool is_number = field->cpp_type() < FieldDescriptor::CPPTYPE_BOOL;
      const bool is_data = field->type() == FieldDescriptor::TYPE_BYTES;
      fields_.insert(fields_.end(), is_number || is_data ? 5 : 1, {&message, field});
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
        if (!field->is_repeated()) Collect(*access.MutableMessage(&message, field));
        for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i)
          Collect(*access.MutableRepeatedMessage(&message, field, i));
      } else if (field->type() == FieldDescriptor::TYPE_STRING) {
        strings_.push_back(field->is_repeated() ? access.GetRepeatedString(message, field, 0)
                                                : access.GetString(message, field));
      }
    }
  }

  // Removes, moves or repeats an element. False if it did none of those.
  bool Rearrange(const Field& field) {
    const auto [message, descriptor] = field;
    const Reflection& access = *message->GetReflection();
    const int size = access.FieldSize(*message, descriptor);
    if (size == 0) return false;
    const int chosen = static_cast<int>(Below(size));
    if (OneIn(2)) {
      access.SwapElements(message, descriptor, chosen, size - 1);
      if (OneIn(2)) access.RemoveLast(message, descriptor);
      return true;
    }
    if (descriptor->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) return false;
    access.AddMessage(message, descriptor)
        ->CopyFrom(access.GetRepeatedMessage(*message, descriptor, chosen));
    return true;
  }

  void ChangeValue(const Field& field) {
    const Reflection& access = *field.message->GetReflection();
    switch (field.descriptor->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return Change(field, &Reflection::GetInt32, &Reflection::SetInt32);
      case FieldDescriptor::CPPTYPE_INT64:
        return Change(field, &Reflection::GetInt64, &Reflection::SetInt64);
      case FieldDescriptor::CPPTYPE_UINT32:
        return Change(field, &Reflection::GetUInt32, &Reflection::SetUInt32);
      case FieldDescriptor::CPPTYPE_UINT64:
        return Change(field, &Reflection::GetUInt64, &Reflection::SetUInt64);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return Change(field, &Reflection::GetFloat, &Reflection::SetFloat);
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return Change(field, &Reflection::GetDouble, &Reflection::SetDouble);
      case FieldDescriptor::CPPTYPE_BOOL:
        return Change(field, &Reflection::GetBool, &Reflection::SetBool);
      case FieldDescriptor::CPPTYPE_STRING:
        return Change<std::string>(field, &Reflection::GetString, &Reflection::SetString);
      case FieldDescriptor::CPPTYPE_ENUM:
        return Change(field, &Reflection::GetEnumValue, &Reflection::SetEnumValue);
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (field.descriptor->is_repeated()) {
          access.AddMessage(field.message, field.descriptor);
        } else {
          access.MutableMessage(field.message, field.descriptor);
        }
    }
  }

  template <typename T>
  void Change(const Field& field,
              T (Reflection::*get)(const Message&, const FieldDescriptor*) const,
              void (Reflection::*set)(Message*, const FieldDescriptor*, T) const) {
    const auto [message, descriptor] = field;
    const Reflection& access = *message->GetReflection();
    if (!descriptor->is_repeated())
      return (access.*set)(message, descriptor, Varied((access.*get)(*message, descriptor)));
    const auto list = access.GetMutableRepeatedFieldRef<T>(message, descriptor);
    if (list.empty() || OneIn(6)) return list.Add(Varied(T{}));
    const int chosen = static_cast<int>(Below(list.size()));
    list.Set(chosen, Varied(list.Get(chosen)));
  }

  // Small, near what it was, or near a power of two, which is where sizes overflow.
  template <std::integral T>
  T Varied(T value) {
    if (OneIn(2)) return static_cast<T>(Below(16) - 2);
    if (OneIn(3)) return static_cast<T>(static_cast<uint64_t>(value) + Below(5) - 2);
    constexpr int kPowers[] = {4, 5, 6, 7, 8, 10, 16, 24, 30, 31, 31, 32, 36, 40, 53, 62, 63, 63};
    const int power = kPowers[Below(std::size(kPowers))];
    const uint64_t edge = (uint64_t{1} << power) + Below(3) - 1;
    return static_cast<T>(OneIn(4) ? -edge : edge);
  }

  template <std::floating_point T>
  T Varied(T /*value*/) {
    constexpr T kSpecial[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-45, 1e-20, -0.0};
    if (OneIn(3)) return kSpecial[Below(std::size(kSpecial))];
    const T whole = static_cast<T>(Varied(int64_t{0}));
    return OneIn(2) ? whole : 1 / whole;
  }

  std::string Varied(std::string text) {
    const bool is_data = text.find('\0') != std::string::npos;
    if (is_data && !OneIn(4)) {
      if (OneIn(3)) return WithElementVaried<float>(std::move(text));
      if (OneIn(4)) return WithElementVaried<int32_t>(std::move(text));
      return WithElementVaried<int64_t>(std::move(text));
    }
    if (!strings_.empty() && OneIn(2)) return strings_[Below(strings_.size())];
    if (!OneIn(3)) return words_[Below(words_.size())];
    const size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  template <typename T>
  std::string WithElementVaried(std::string data) {
    if (data.size() < sizeof(T)) return data;
    char* const place = &data[Below(data.size() / sizeof(T)) * sizeof(T)];
    T element;
    std::memcpy(&element, place, sizeof(T));
    element = Varied(element);
    std::memcpy(place, &element, sizeof(T));
    return data;
  }

  const std::span<const std::string> words_;
  std::minstd_rand dice_;
  std::vector<Field> fields_;
  std::vector<std::string> strings_;
};

}  // namespace

size_t MutateMessage(Message& message, std::span<const std::string> words,
                     std::span<uint8_t> buffer, size_t size, unsigned seed) {
  Mutator mutator(words, seed);
  // The framing needs testing too.
  if (!mutator.OneIn(8) && message.ParseFromArray(buffer.data(), static_cast<int>(size))) {
    mutator.MutateOneField(message);
    const std::string bytes = message.SerializeAsString();
    if (bytes.size() <= buffer.size())
      return std::ranges::copy(bytes, buffer.begin()).out - buffer.begin();
  }
  return LLVMFuzzerMutate(buffer.data(), size, buffer.size());
}

}  // namespace fenc
