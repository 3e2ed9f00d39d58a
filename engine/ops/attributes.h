// Reads a node's attributes, and notices those that nothing read.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

// A malformed attribute reads as absent and is kept for status(), so that callers check once.
class Attributes {
 public:
  explicit Attributes(const Node& node) : node_(node) {}

  std::optional<int64_t> Int(const std::string& name);
  std::optional<float> Float(const std::string& name);
  std::optional<std::string> String(const std::string& name);
  std::optional<std::vector<int64_t>> Ints(const std::string& name);
  // Lists of numbers are tensors too.
  std::optional<Literal> AnyTensor(const std::string& name);
  Subgraph Body(const std::string& name);  // Null if absent.

  // 0 or 1; false if absent.
  bool Flag(const std::string& name);
  // The position of a string among `choices`; 0 if absent.
  int Choice(const std::string& name, std::initializer_list<const char*> choices);

  // The first malformed attribute.
  const absl::Status& status() const { return status_; }
  // An attribute that nothing read is one that fenc does not implement.
  absl::Status CheckAllRead() const;

 private:
  template <typename T>
  std::optional<T> Read(const std::string& name, const char* expected);
  void Fail(const std::string& name, const absl::Status& problem);

  const Node& node_;
  std::set<std::string> read_;
  absl::Status status_;
};

}  // namespace fenc
