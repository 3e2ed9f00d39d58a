// Runs the integers on standard input through a model of one INT64 input and output, with no
// server. Usage: look_up MODEL.onnx

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <vector>

#include "engine/engine.h"

namespace {

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status() << '\n';
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: look_up MODEL.onnx <KEYS\n";
    return EXIT_FAILURE;
  }
  const fenc::Engine engine;
  const fenc::Model model = OrExit(engine.Load(argv[1]));
  if (model.inputs().size() != 1) {
    std::cerr << "the model must have one input\n";
    return EXIT_FAILURE;
  }

  const std::vector<int64_t> keys(std::istream_iterator<int64_t>(std::cin), {});
  const fenc::Tensor input =
      OrExit(fenc::Tensor::FromValues<int64_t>(model.inputs()[0].name, {std::ssize(keys)}, keys));
  const fenc::Call call = OrExit(model.Prepare({input.view()}));
  const std::vector<fenc::Tensor> outputs = OrExit(call.Run());
  for (const int64_t value : OrExit(outputs[0].Values<int64_t>())) std::cout << value << '\n';
}
