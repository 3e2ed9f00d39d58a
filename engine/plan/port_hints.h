// What a client must know about a model's input or output to fill it from a file, or to save it in
// one, beyond its datatype and shape. The plan's JSON carries it to remote clients.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fenc {

// One integer or text, as a request or a table holds it.
using KeyValue = std::variant<int64_t, std::string>;

// The protocol has no nulls, so a client sends a stand-in: the value that the model treats as
// missing. There is one entry for each column of a row, or a single one for all of them. An entry
// is empty if no value will do, and a missing value is then an error.
using StandIns = std::vector<std::optional<KeyValue>>;

enum class ImageLayout : uint8_t { kChannelsLast, kChannelsFirst };

struct PortHints {
  std::vector<std::string> columns;  // Their names, if the model carries them.

  // For an input of integers or text.
  StandIns null;
  // For an input of text, in a format such as CSV that writes null and the empty string alike.
  StandIns empty_text;

  // If its first axis has the items of lists: the position of the input that has their offsets.
  std::optional<int> offsets;
  // For such an input: whether it has N + 1 offsets for N lists, or only N.
  std::optional<bool> has_last_offset;

  bool holds_files = false;  // An input of image files, which the model decodes.
  std::optional<ImageLayout> layout;
  // For a float input: the value of white, if the model's arithmetic shows it.
  std::optional<double> white;
  // For a float output that holds an input's pixels, moved or resampled, times `gain`.
  std::optional<int> pixels_of_input;
  double gain = 1;
};

}  // namespace fenc
