// Encodes the IDs on stdin with a model that has one INT64 input and one INT64 output.
//
// Usage: echo 7 8 9 | encode ADDRESS MODEL

#include <cstdint>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "client/client.h"

namespace {

using fenc::client::Client;
using fenc::client::Tensor;

absl::Status Encode(const std::string& address, const std::string& name,
                    const std::vector<int64_t>& ids) {
  const auto client = Client::Create({.address = address});
  if (!client.ok()) return client.status();
  const auto model = client->Describe({.name = name});
  if (!model.ok()) return model.status();

  const auto input = Tensor::FromValues<int64_t>(model->inputs.at(0).name, {std::ssize(ids)}, ids);
  if (!input.ok()) return input.status();
  const auto result = client->Infer({.model = {.name = name}, .inputs = {*input}});
  if (!result.ok()) return result.status();

  const auto codes = result->outputs.at(0).Values<int64_t>();
  if (!codes.ok()) return codes.status();
  for (const int64_t code : *codes) std::cout << code << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<int64_t> ids(std::istream_iterator<int64_t>(std::cin), {});
  if (argc != 3 || !std::cin.eof()) {
    std::cerr << "usage: echo 7 8 9 | encode ADDRESS MODEL\n";
    return 2;
  }
  const absl::Status status = Encode(argv[1], argv[2], ids);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
