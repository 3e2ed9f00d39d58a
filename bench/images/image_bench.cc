// Times one image model after another, through the engine. They share a
// process because opening a GPU and uploading images take far longer than timing a model.
//
// Each line of the standard input is a request in JSON, and each line of the output answers one.
//   "folder"   holds model.onnx, and is given "samples", for the caller to check
//   "inputs"   [{"file", "shape"}]: an input is the start of its file, which must not change
//   "samples"  which images of the first output to write there
// A model that is refused is answered with an "error". Any later failure ends the process, as it
// may have left the GPU unusable.

#include <algorithm>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "bench/common/rig.h"
#include "engine/plan/describe.h"

namespace fenc::bench {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kWarmUps = 2;
constexpr size_t kFewestRuns = 5;
constexpr size_t kMaxRuns = 51;
constexpr double kEnoughSeconds = 0.2;

double MedianSeconds(const std::function<double()>& run) {
  for (int i = 0; i < kWarmUps; ++i) run();
  std::vector<double> seconds;
  for (double total = 0;
       seconds.size() < kFewestRuns || (seconds.size() < kMaxRuns && total < kEnoughSeconds);) {
    total += seconds.emplace_back(run());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

struct Buffer {
  DeviceMemory memory;
  int64_t bytes = 0;
};

class Session {
 public:
  explicit Session(Device device) : rig_(device) {}

  std::string device_description() const { return rig_.description(); }

  Json Answer(const Json& request) {
    std::optional<Call> call;
    try {
      call = Prepare(rig_.Load(request.at("folder").get<std::string>()), request.at("inputs"));
    } catch (const absl::BadStatusOrAccess& refusal) {
      return {{"error", refusal.status().ToString()}};
    }
    const PlanSummary summary{.plan = &call->program().plan()};
    Json answer = Measure(request, *call);
    answer["plan"] = Json::parse(DescribeAsJson({&summary, 1})).at("models").at(0);
    answer["launches"] = call->binding().actions.size();
    answer["output_shape"] = call->output_type(0).shape;
    return answer;
  }

 private:
  Call Prepare(const Model& model, const Json& inputs) {
    std::deque<std::vector<int64_t>> shapes;
    std::vector<TensorView> views;
    for (const TensorInfo& declared : model.inputs()) {
      const Json& input = inputs.at(views.size());
      const auto& shape = shapes.emplace_back(input.at("shape").get<std::vector<int64_t>>());
      const DataType type = declared.type.dtype;
      views.push_back({declared.name, type, shape, Uploaded(input).memory.get(),
                       Product(shape) * SizeOf(type), rig_.memory()});
    }
    return model.Prepare(views, {{model.outputs()[0].name}, rig_.memory()}).value();
  }

  const Buffer& Uploaded(const Json& input) {
    const std::string file = input.at("file");
    Buffer& buffer = files_[file];
    if (buffer.memory == nullptr) {
      const HostBuffer data = ReadFile(file);
      buffer = {rig_.Upload(data), data.size()};
    }
    return buffer;
  }

  std::byte* OutputOfAtLeast(int64_t bytes) {
    if (output_.bytes < bytes) output_ = {rig_.Upload(HostBuffer::Allocate(bytes).value()), bytes};
    return output_.memory.get();
  }

  Json Measure(const Json& request, const Call& call) {
    const Buffer& images = Uploaded(request.at("inputs").at(0));
    std::byte* output = OutputOfAtLeast(std::max(call.output_bytes(0), images.bytes));
    const double copy_seconds = MedianSeconds([&] {
      return rig_.Time(
          [&] { rig_.stream().CopyOnDevice(output, images.memory.get(), images.bytes); });
    });

    const std::vector<int64_t> samples = request.at("samples");
    const int64_t image_bytes = call.output_bytes(0) / call.output_type(0).shape[0];
    const std::string poison(image_bytes, '\xff');  // As a float of any size, NaN.
    for (const int64_t image : samples) {
      rig_.stream().CopyFromHost(output + image * image_bytes, poison.data(), image_bytes);
    }

    void* const outputs[] = {output};
    const double seconds = MedianSeconds([&] { return rig_.TimeRequest(call, outputs); });

    std::ofstream file(fs::path(request.at("folder")) / "samples", std::ios::binary);
    for (const int64_t image : samples) {
      const DeviceMemory start(output_.memory, output + image * image_bytes);
      file.write(rig_.Download(start, image_bytes).data<char>(), image_bytes);
    }
    return {{"seconds", seconds},
            {"copy_bytes_per_second", 2 * static_cast<double>(images.bytes) / copy_seconds}};
  }

  Rig rig_;
  std::map<std::string, Buffer> files_;
  Buffer output_;
};

void Serve(Device device) {
  Session session(device);
  std::cout << std::unitbuf << Json{{"device", session.device_description()}} << '\n';
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << session.Answer(Json::parse(line)).dump() << '\n';
  }
}

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " cpu|cuda <REQUESTS\n";
    return 2;
  }
  try {
    fenc::bench::Serve(std::string(argv[1]) == "cuda" ? fenc::Device::kCuda : fenc::Device::kCpu);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
