// A block takes a file, and each of its threads a piece.

#include "kernels/cuda/jpeg_scan.h"

namespace fenc::cuda {
namespace {

// Data that repeats itself may never fall into step, and would be walked one piece at a time.
// So the rounds stop once a thread may have walked this many bits, and four pieces.
constexpr uint32_t kMaxBitsWalked = 1 << 20;

__global__ void __launch_bounds__(kScanPieces) CheckScan(ScanCheck* list) {
  __shared__ ScanMove moves[JpegScan::kListedMoves];
  __shared__ ScanPlace starts[kScanPieces + 1];
  __shared__ int32_t mcus[kScanPieces];
  ScanCheck& check = list[blockIdx.x];
  if (check.scan == nullptr) return;
  const JpegScan& scan = *check.scan;
  const int piece = threadIdx.x;
  for (int i = piece; i < JpegScan::kListedMoves; i += kScanPieces) moves[i] = scan.ListedMove(i);
  ScanPlace from{scan.StartOf(piece), 0, 0};
  const uint32_t until = scan.StartOf(piece + 1);
  if (piece == 0) starts[0] = from;
  __syncthreads();

  ScanWalk walk{};
  bool has_moved = true;
  for (uint32_t rounds = 4 + kMaxBitsWalked / scan.StartOf(1); __syncthreads_or(has_moved);) {
    if (rounds-- == 0) return;
    if (has_moved) walk = scan.Walk(from, until, moves);
    starts[piece + 1] = walk.end;
    mcus[piece] = walk.mcus;
    __syncthreads();
    has_moved = starts[piece] != from;
    from = starts[piece];
  }

  int32_t earlier_mcus = 0;
  for (int i = 0; i < piece && walk.mcus_before >= 0; ++i) earlier_mcus += mcus[i];
  const bool is_whole = __syncthreads_and(walk.Follows(earlier_mcus));
  if (piece == 0) check.is_whole = is_whole;
}

}  // namespace

cudaError_t CheckScans(ScanCheck* list, int count, cudaStream_t stream) {
  CheckScan<<<count, kScanPieces, 0, stream>>>(list);
  return cudaGetLastError();
}

}  // namespace fenc::cuda
