// The operators that fenc adds to ONNX Runtime, to put around nodes that would end the process or
// give a wrong answer. Each takes two tensors and, unless it says otherwise, gives the second as it
// is or fails the run.
#pragma once

namespace fenc::guards {

inline constexpr char kDomain[] = "fenc";

// (dividend, divisor): a division of integers does not trap.
inline constexpr char kCheckDivisor[] = "CheckDivisor";
// (x, x)
inline constexpr char kCheckNotEmpty[] = "CheckNotEmpty";
inline constexpr char kCheckPositive[] = "CheckPositive";
// (a tensor's size, places in it)
inline constexpr char kCheckIndices[] = "CheckIndices";
// (a signal's shape, an axis): it is not the last axis, which holds the complex parts.
inline constexpr char kCheckSignalAxis[] = "CheckSignalAxis";
// (text, text): joined, they fit the request's memory. No allocator sees a string's bytes.
inline constexpr char kCheckJoinedText[] = "CheckJoinedText";
// (MaxPool's input, its output): gives -inf for a window of -inf, and fails on a NaN.
inline constexpr char kMendMaxima[] = "MendMaxima";
// (FP32 values, any tensor): gives the values in that tensor's type, rounded to nearest.
inline constexpr char kRoundLike[] = "RoundLike";

}  // namespace fenc::guards
