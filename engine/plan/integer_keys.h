// Lets a table of text, or a hash, that is given a Cast of integers take the integers themselves.
//
// Each text value that holds such a Cast's results gets a *twin*: INT64 of the same shape, made by
// the same movements. Exporters also join the results to other text, and pick them out again:
//
//   joined = Concat(Cast(id), city)    twin Concat(id, 0)       has integers [1, 0]
//   key    = Gather(joined, 0)         twin Gather(twin, 0)     has integers [1]
//
// Twins that nothing uses are pruned.
#pragma once

#include <map>
#include <optional>

#include "engine/ops/registry.h"

namespace fenc {

// One for each model.
class IntegerKeys {
 public:
  // Call this for every operation that gives text.
  void Note(ParseContext& context, const OperationPtr& operation, const Values& operands,
            ValueId output);

  // If all of the text is cast from integers: those.
  std::optional<ValueId> IntegersOf(ValueId text) const;
  // The same, but they may also be UINT64, if nothing has moved them.
  std::optional<ValueId> DigitsOf(ValueId text) const;

 private:
  struct Twin {
    ValueId integers = kNoValue;
    std::optional<Literal> has_integers;  // For one row, unless all have.
  };

  std::optional<Twin> Join(ParseContext& context, const OperationPtr& operation,
                           const Values& operands, ValueId output) const;

  std::map<ValueId, Twin> twins_;
  std::map<ValueId, ValueId> unsigned_;
};

// The entries whose keys are an integer as Cast writes it, with those integers as their keys.
std::pair<Literal, Literal> WithIntegerKeys(const Literal& keys, const Literal& values);

}  // namespace fenc
