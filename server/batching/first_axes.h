// The lengths of a row-wise call's first axes. A tensor has the call's rows there, or the items of
// its lists, or their offsets.
#pragma once

#include <cstdint>
#include <map>

#include "engine/plan/plan.h"
#include "engine/plan/signature.h"

namespace fenc {

class FirstAxes {
 public:
  FirstAxes() = default;
  // As the first input of each kind has them.
  FirstAxes(const Plan& plan, const Signature& signature);

  // For two calls as one.
  void Add(const FirstAxes& other);

  int64_t rows() const { return rows_; }
  // `offsets` is the position of their input.
  int64_t ItemsOf(int offsets) const;
  int64_t Of(const Port& port) const {
    if (port.hints.offsets) return ItemsOf(*port.hints.offsets);
    return rows_ + (port.hints.has_last_offset == true ? 1 : 0);
  }

 private:
  int64_t rows_ = 0;
  std::map<int, int64_t> items_;
};

}  // namespace fenc
