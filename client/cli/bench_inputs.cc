#include "client/cli/bench_inputs.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/bench/random_data.h"
#include "client/cli/file_binding.h"
#include "client/cli/model_hints.h"
#include "client/cli/progress.h"
#include "client/csv/batch.h"
#include "client/csv/columns.h"
#include "client/csv/reader.h"
#include "client/files/tensor_file.h"
#include "client/rows/pinned_model.h"
#include "kernels/core/word.h"

namespace fenc::client {
namespace {

// Random requests differ up to about this many elements in all.
constexpr size_t kRandomElements = size_t{1} << 20;
constexpr size_t kMaxRandomRequests = 4096;

absl::Status ApplyShape(const std::string& argument, ModelDescription& model) {
  // A name may have colons of its own, as in "image:0".
  const size_t colon = argument.rfind(':');
  const auto input = std::ranges::find(model.inputs, argument.substr(0, colon), &TensorSpec::name);
  if (colon == std::string::npos || input == model.inputs.end()) {
    return Invalid("--shape ", argument, ": expected NAME:D1,D2 for an input; see \"fenc describe ",
                   model.name, "\"");
  }
  const std::vector<std::string> sizes = absl::StrSplit(argument.substr(colon + 1), ',');
  Shape shape = input->shape;
  bool fits = sizes.size() + 1 == shape.size();
  for (size_t i = 1; fits && i < shape.size(); ++i) {
    fits = absl::SimpleAtoi(sizes[i - 1], &shape[i]) && shape[i] > 0 &&
           (input->shape[i] < 0 || input->shape[i] == shape[i]);
  }
  if (!fits) {
    return Invalid("--shape ", argument, ": input ", Quote(input->name), " is ",
                   FormatShape(input->shape),
                   "; give each dimension after the first, which --rows sets");
  }
  input->shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status CheckRowsAreSized(const ModelDescription& model) {
  for (const TensorSpec& input : model.inputs) {
    for (size_t i = 1; i < input.shape.size(); ++i) {
      if (input.shape[i] >= 0) continue;
      return Invalid("input ", Quote(input.name), " is ", FormatShape(input.shape),
                     "; give its dimensions after the first with --shape ", input.name, ":...");
    }
  }
  return absl::OkStatus();
}

// Which inputs hold rows, and how many of them a request takes.
struct RowRule {
  bool Slices(const TensorSpec& input) const {
    return !input.shape.empty() && (input.shape[0] < 0 || input.shape[0] == fixed_rows);
  }

  size_t request_rows;
  int64_t fixed_rows = -1;  // Set for a model with no free first dimension.
};

absl::StatusOr<RowRule> ChooseRows(const ModelDescription& model, size_t asked) {
  const RowRule free{.request_rows = std::max<size_t>(asked, 1)};
  if (std::ranges::any_of(model.inputs, [&](const auto& input) { return free.Slices(input); })) {
    return free;
  }
  const bool has_rows = !model.inputs.empty() && !model.inputs[0].shape.empty();
  const int64_t fixed = has_rows ? std::max<int64_t>(model.inputs[0].shape[0], 1) : 1;
  if (asked != 0 && std::cmp_not_equal(asked, fixed)) {
    return Invalid("--rows ", asked, ": model ", Quote(model.name), " takes exactly ", fixed,
                   "; leave the flag out");
  }
  return RowRule{static_cast<size_t>(fixed), fixed};
}

// The model's first input of offsets, or null.
const frames::PortSchema* OffsetsOf(const frames::Schema& schema) {
  const auto found = std::ranges::find_if(
      schema.inputs, [](const auto& port) { return port.has_last_offset.has_value(); });
  return found != schema.inputs.end() ? &*found : nullptr;
}

// Lists cannot be cut as rows are, so every request is the same.
absl::StatusOr<Dataset> RandomLists(const ModelDescription& model, const frames::Schema& schema,
                                    size_t rows) {
  constexpr int64_t kItems = 10;
  std::mt19937_64 random;
  std::vector<Tensor> whole;
  for (const frames::PortSchema& port : schema.inputs) {
    TensorSpec input = model.inputs[whole.size()];
    if (!input.shape.empty() && input.shape[0] < 0) {
      input.shape[0] = static_cast<int64_t>(rows) * (port.offsets.empty() ? 1 : kItems) +
                       (port.has_last_offset == true ? 1 : 0);
    }
    FENC_ASSIGN_OR_RETURN(Tensor tensor, RandomTensor(input, random));
    if (port.has_last_offset) {
      std::string raw(tensor.raw());
      for (size_t i = 0; i < tensor.element_count(); ++i) {
        StoreWord(input.datatype, raw.data(), static_cast<int64_t>(i),
                  static_cast<Word>(i) * kItems);
      }
      FENC_ASSIGN_OR_RETURN(
          tensor, Tensor::FromRaw(input.name, input.datatype, input.shape, std::move(raw)));
    }
    whole.push_back(std::move(tensor));
  }
  PrintNote(absl::StrCat("the inputs are random, with ", kItems,
                         " items in each list; give real ones with --input"));
  return Dataset::Create({}, std::move(whole), rows);
}

absl::StatusOr<Dataset> RandomInputs(const ModelDescription& model, const frames::Schema& schema,
                                     const RowRule& rule) {
  FENC_RETURN_IF_ERROR(CheckRowsAreSized(model));
  if (OffsetsOf(schema) != nullptr) return RandomLists(model, schema, rule.request_rows);
  size_t row_elements = 1;
  for (const TensorSpec& input : model.inputs) {
    if (rule.Slices(input)) row_elements += frames::RowWidth(input.shape);
  }
  const size_t requests =
      std::clamp<size_t>(kRandomElements / row_elements / rule.request_rows, 1, kMaxRandomRequests);
  std::mt19937_64 random;  // The default seed, so that runs compare.
  std::vector<Tensor> sliced;
  std::vector<Tensor> whole;
  for (TensorSpec input : model.inputs) {
    const bool slices = rule.Slices(input);
    if (slices) input.shape[0] = static_cast<int64_t>(requests * rule.request_rows);
    FENC_ASSIGN_OR_RETURN(Tensor tensor, RandomTensor(input, random));
    (slices ? sliced : whole).push_back(std::move(tensor));
  }
  PrintNote("the inputs are random, so lookups will mostly miss; give real keys with --input");
  return Dataset::Create(sliced, std::move(whole), rule.request_rows);
}

absl::StatusOr<Dataset> CsvInputs(const ModelDescription& model, const frames::Schema& schema,
                                  const BenchArguments& arguments, const RowRule& rule) {
  if (arguments.columns.empty()) FENC_RETURN_IF_ERROR(CheckRowsAreSized(model));
  FENC_ASSIGN_OR_RETURN(const InputColumns columns, ColumnsOfInputs(schema, arguments.columns));
  FENC_ASSIGN_OR_RETURN(auto reader,
                        CsvReader::Open(arguments.inputs[0], columns.wanted, arguments.csv));
  std::vector<int64_t> lines;
  // One row more than can be sent shows that the file was too long.
  FENC_ASSIGN_OR_RETURN(
      const std::vector<Tensor> inputs,
      ReadBatch(reader, columns.layout, kMaxPreparedRequests * rule.request_rows + 1,
                2 * kMaxPreparedBytes, lines));
  PrintNotes(reader);
  return Dataset::Create(inputs, {}, rule.request_rows);
}

absl::StatusOr<Dataset> FileInputs(const ModelDescription& model, const frames::Schema& schema,
                                   const BenchArguments& arguments, const RowRule& rule) {
  const std::vector<std::string>& files = arguments.inputs;
  FENC_ASSIGN_OR_RETURN(const ModelHints hints, ModelHints::Read(model));
  if (std::ranges::any_of(files, IsCsv)) {
    if (files.size() == 1) return CsvInputs(model, schema, arguments, rule);
    return Invalid("a CSV file holds all the inputs; give --input once");
  }
  FENC_ASSIGN_OR_RETURN(const std::vector<FileBinding> bindings, BindInputs(model, files));
  std::vector<Tensor> sliced;
  std::vector<Tensor> whole;
  const frames::PortSchema* offsets = OffsetsOf(schema);
  size_t rows = rule.request_rows;
  for (const auto& [input, path] : bindings) {
    const ImageOptions images = hints.ForInput(input.name, arguments.images);
    FENC_ASSIGN_OR_RETURN(Tensor tensor, ReadTensorFile(path, input, {images, PrintNote}));
    if (offsets != nullptr && input.name == offsets->name)
      rows = std::max<size_t>(tensor.element_count(), 1) - (*offsets->has_last_offset ? 1 : 0);
    (offsets == nullptr && rule.Slices(input) ? sliced : whole).push_back(std::move(tensor));
  }
  if (offsets != nullptr && arguments.rows != 0)
    return Invalid("--rows: each request has all the lists in the files; leave the flag out");
  return Dataset::Create(sliced, std::move(whole), std::max<size_t>(rows, 1));
}

}  // namespace

absl::StatusOr<Dataset> BenchInputs(ModelDescription model, const BenchArguments& arguments) {
  for (const std::string& shape : arguments.shapes) FENC_RETURN_IF_ERROR(ApplyShape(shape, model));
  FENC_ASSIGN_OR_RETURN(const RowRule rule, ChooseRows(model, arguments.rows));
  FENC_ASSIGN_OR_RETURN(const frames::Schema schema, SchemaOf(model));
  if (arguments.inputs.empty()) return RandomInputs(model, schema, rule);

  FENC_ASSIGN_OR_RETURN(Dataset data, FileInputs(model, schema, arguments, rule));
  if (const size_t used = data.request_count() * data.request_rows(); used < data.total_rows()) {
    PrintNote(absl::StrFormat("only the first %d rows are sent, to bound memory", used));
  } else if (data.total_rows() < data.request_rows()) {
    PrintNote(absl::StrFormat("the input has only %d rows, so each request repeats them",
                              data.total_rows()));
  }
  return data;
}

}  // namespace fenc::client
