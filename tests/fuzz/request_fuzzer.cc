// Takes a request from its bytes to its reply, against a few built-in models. It is a
// ModelInferRequest, or if it starts with a slash, lines of an HTTP path, a JSON length and a body.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <absl/strings/str_split.h>

#include "base/status.h"
#include "server/batching/run_batch.h"
#include "server/grpc/decode.h"
#include "server/grpc/reply.h"
#include "server/http/encode.h"
#include "tests/fuzz/cheap.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/support/graph_builder.h"

namespace fenc {
namespace {

using enum DataType;
using Names = std::vector<std::string>;

const Backends& CpuOnly() {
  static const Backends backends{.cpu = MakeCpuBackend()};
  return backends;
}

TensorType AnyShape(DataType type) { return {.dtype = type, .any_rank = true}; }
TensorType List(DataType type) { return {type, {kFreeDim}}; }
TensorType Images(DataType type) { return {type, Shape(4, kFreeDim)}; }

// Each adds a model's nodes and returns its outputs. seeds.py has a request for each.
using Recipe = Names (*)(GraphBuilder&);
constexpr std::pair<const char*, Recipe> kRecipes[] = {
    {"numbers",
     [](GraphBuilder& g) -> Names {
       const std::string codes =
           g.Add("LabelEncoder", {g.Input({kInt64, {kFreeDim, 2}})},
                 {{"keys_int64s", Ints({0, 1, -5})}, {"values_int64s", Ints({7, 8, 9})}});
       const std::string floats = g.Add("Cast", {codes}, {{"to", int64_t{1}}});
       return {codes, g.Add("Mul", {floats, g.Input({kFp32, {kFreeDim, kFreeDim}})})};
     }},
    {"types",
     [](GraphBuilder& g) {
       Names outputs;
       for (const DataType type : {kBool, kInt8, kUint16, kUint64, kFp16, kFp64})
         outputs.push_back(g.Add("Cast", {g.Input(AnyShape(type))}, {{"to", int64_t{6}}}));
       return outputs;
     }},
    {"strings",
     [](GraphBuilder& g) -> Names {
       const std::string input = g.Input(List(kBytes));
       const Literal packed = Literal::Texts({{"a", ""}}, {2});
       const Literal hashed = Literal::Texts({{"a", "longer than a word"}}, {2});
       return {
           g.Add("LabelEncoder", {input}, {{"keys_strings", packed}, {"values_strings", hashed}}),
           g.Add("OneHotEncoder", {input}, {{"cats_strings", hashed}}), g.Add("Identity", {input})};
     }},
    {"reshape",
     [](GraphBuilder& g) -> Names {
       const std::string shaped =
           g.Add("Reshape", {g.Input(AnyShape(kFp32)), g.Input(List(kInt64))});
       return {g.Add("Gather", {shaped, g.Input(AnyShape(kInt32))})};
     }},
    {"slice",
     [](GraphBuilder& g) -> Names {
       return {
           g.Add("Slice", {g.Input(AnyShape(kFp32)), g.Input(List(kInt64)), g.Input(List(kInt64)),
                           g.Input(List(kInt64)), g.Input(List(kInt64))})};
     }},
    {"pad",
     [](GraphBuilder& g) -> Names {
       const Names inputs = {g.Input(Images(kUint8)), g.Input(List(kInt64))};
       return {g.Add("Pad", inputs), g.Add("Pad", inputs, {{"mode", "reflect"}})};
     }},
    {"scales",
     [](GraphBuilder& g) -> Names {
       return {g.Add("Resize", {g.Input(Images(kUint8)), "", g.Input(List(kFp32))},
                     {{"mode", "linear"}, {"antialias", int64_t{1}}})};
     }},
    {"sizes",
     [](GraphBuilder& g) -> Names {
       return {g.Add(
           "Resize", {g.Input(Images(kFp32)), g.Input(List(kFp32)), "", g.Input(List(kInt64))},
           {{"mode", "cubic"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}})};
     }},
    {"sample",
     [](GraphBuilder& g) -> Names {
       return {g.Add("GridSample", {g.Input(Images(kFp32)), g.Input(Images(kFp32))},
                     {{"padding_mode", "reflection"}})};
     }},
};

std::map<std::string, ServedModel> BuildModels() {
  std::map<std::string, ServedModel> models;
  for (const auto& [name, recipe] : kRecipes) {
    GraphBuilder graph;
    models.try_emplace(name, graph.Load(recipe(graph), CpuOnly()).value());
  }
  return models;
}

// One object, registered whole as "region" and from an odd offset as "alias".
class SharedObject {
 public:
  SharedObject() {
    const std::string key = "/fenc-fuzz-" + std::to_string(getpid());
    descriptor_ = shm_open(key.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600);
    Fill("");
    absl::Status status = regions_.RegisterSystem("region", key, 0, kSize);
    status.Update(regions_.RegisterSystem("alias", key, 3, kSize - 3));
    shm_unlink(key.c_str());
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }

  const Regions& regions() const { return regions_; }

  // Earlier outputs must not decide what this input does.
  void Fill(std::string bytes) const {
    bytes.resize(kSize);
    if (pwrite(descriptor_, bytes.data(), kSize, 0) != kSize)
      throw std::system_error(errno, std::generic_category());
  }

 private:
  static constexpr int64_t kSize = 4096;

  int descriptor_;
  Regions regions_{{.allowed = true}, CpuOnly()};
};

class FuzzedRequest final : public Request {
 public:
  // Each fragment has an allocation of its own, so that ASan sees a read across its end.
  FuzzedRequest(std::string_view bytes, size_t fragment_bytes) {
    if (bytes.starts_with('/')) {
      std::vector<std::string_view> lines = absl::StrSplit(bytes, absl::MaxSplits('\n', 2));
      lines.resize(3);
      std::vector<char>& body = fragments_.emplace_back(lines[2].size() + kBodyPadding);
      std::ranges::copy(lines[2], body.begin());
      http_ = {.route = Route::Of(lines[0]),
               .content_encoding = lines[0].ends_with("?gzip") ? "gzip" : "",
               .json_length = lines[1],
               .body = {body.data(), lines[2].size()}};
      return;
    }
    for (size_t at = 0; at < bytes.size(); at += fragment_bytes) {
      const std::string_view fragment = bytes.substr(at, fragment_bytes);
      fragments_.emplace_back(fragment.begin(), fragment.end());
    }
  }

  absl::Status Check(const Regions& regions) {
    static const std::map<std::string, ServedModel> models = BuildModels();
    Pieces pieces;
    for (const auto& fragment : fragments_) pieces.emplace_back(fragment.data(), fragment.size());
    if (!http_) FENC_RETURN_IF_ERROR(message_.Scan(pieces));
    const auto found = models.find(http_ ? http_->route.model : message_.fields().model_name());
    if (found == models.end()) return absl::NotFoundError("no such model");
    model_ = &found->second;
    const auto reserve = [](int64_t /*bytes*/) { return absl::OkStatus(); };
    RequestReader reader(*model_, {regions, kMaxCheapBytes, reserve}, *this, decoded_);
    FENC_RETURN_IF_ERROR(http_ ? Decode(*http_, reader, form_) : Decode(message_, reader));
    return reader.Finish(kMaxBoundBytes);
  }

  absl::Status CheckWanted() const override { return absl::OkStatus(); }

  void Complete(Completion completion) override {
    if (!completion.outcome.status.ok()) return;
    Admission admission({});
    Response response{model_};
    Reply reply;
    if (!AddOutputs(*this, decoded_, completion, admission, response).ok()) return;
    http_ ? Encode(response, form_, admission).IgnoreError() : Encode(response, reply);
  }

 private:
  std::vector<std::vector<char>> fragments_;
  RequestMessage message_;
  std::optional<HttpRequest> http_;
  ReplyForm form_;
  const ServedModel* model_ = nullptr;
  Decoded decoded_;
};

void Serve(std::string_view bytes) {
  static const SharedObject shared;
  static const std::unique_ptr<Executor> executor = Executor::Create(CpuOnly()).value();
  shared.Fill(std::string(bytes));
  // The same request whole and in pieces, merged if it can be.
  Batch batch;
  for (const size_t fragment_bytes : {bytes.size(), 1 + bytes.size() % 23}) {
    auto request = std::make_unique<FuzzedRequest>(bytes, fragment_bytes);
    if (!request->Check(shared.regions()).ok() || !IsCheap(request->call())) continue;
    if (!batch.empty() && !request->MergesWith(*batch[0])) batch.clear();
    batch.push_back(std::move(request));
  }
  RunBatch(std::move(batch), *executor);
}

Names Vocabulary() {
  Names words = {"region",
                 "alias",
                 "shared_memory_region",
                 "shared_memory_byte_size",
                 "shared_memory_offset",
                 "timeout",
                 "classification"};
  for (const auto& [name, recipe] : kRecipes) words.emplace_back(name);
  for (const DataType type : AllDataTypes()) words.emplace_back(NameOf(type));
  return words;
}

}  // namespace
}  // namespace fenc

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fenc::Serve({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static const fenc::Names words = fenc::Vocabulary();
  inference::ModelInferRequest request;
  return fenc::MutateMessage(request, words, {data, most}, size, seed);
}
