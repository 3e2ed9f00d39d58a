// A block makes a tile of rows, and each of its warps takes one program at a time. All lanes then
// follow the same instruction, and each applies it to several rows.

#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/probe.cuh"

namespace fenc::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kRows = 4;  // For each thread.
constexpr int kTileRows = kWarp * kRows;
constexpr int kMostSharedBytes = 40 << 10;

struct Job {
  ColumnsStep step;
  const ColumnInstruction* instructions;
  const int32_t* starts;
  const TableView* tables;
  StepStatus* statuses;
  int table_count;
  void* output;
  int element_size;
  // A column written straight to global memory would use one element of each sector, so a tile that
  // fits is gathered in shared memory. An odd pitch avoids bank conflicts; 0 means no tile.
  int tile_pitch;
  const void* inputs[kMostColumnInputs];
};

using Words = Word[kRows];

// Register 0 is the only one that most programs use, and is a real register. The rest are indexed
// at run time, and so live in local memory.
struct Registers {
  __device__ void Read(const ColumnInstruction& instruction, int operand, Words& words) const {
    const int source = instruction.sources[operand];
    if (source > 0) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) words[i] = rest[source - 1][i];
    } else {
      const Word constant = instruction.constants[operand];
#pragma unroll
      for (int i = 0; i < kRows; ++i) words[i] = source == 0 ? first[i] : constant;
    }
  }

  __device__ void Write(int target, const Words& words) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (target == 0) first[i] = words[i];
      if (target > 0) rest[target - 1][i] = words[i];
    }
  }

  Words& first;
  Words* rest;
};

// This thread's rows are first + i * kWarp. Those past the end repeat the last, and count for
// nothing.
struct Rows {
  __device__ bool present(int i) const { return first + i * kWarp < count; }
  __device__ int64_t operator[](int i) const { return std::min(first + i * kWarp, count - 1); }

  int64_t first;
  int64_t count;
};

__device__ void Load(const Job& job, const ColumnInstruction& instruction, Rows rows,
                     Words& words) {
  WithStoredType(instruction.function.result, [&](auto t) {
    const auto* source =
        static_cast<const decltype(t)*>(job.inputs[instruction.which]) + instruction.column;
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = ToWord(source[rows[i] * instruction.width]);
  });
}

template <typename Entry>
__device__ __forceinline__ uint32_t Probe(const TableView& table, const uint64_t (&codes)[kRows],
                                          Words& values) {
  const TableReader<Entry, Caching::kPlain> reader{table};
  return table.kind == IndexKind::kHash ? ProbeHash(reader, codes, values)
                                        : ProbeSorted(reader, codes, values);
}

__device__ void LookUp(const Job& job, const ColumnInstruction& instruction, Rows rows,
                       uint32_t* unknown, Words& words) {
  const TableView table = job.tables[instruction.which];
  const DType key_type = instruction.function.operand;
  uint64_t codes[kRows];
  Words values;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    codes[i] = table.coder.Code(CanonicalKeyOfWord(key_type, words[i]));
    values[i] = instruction.constants[2];
  }
  const uint32_t hits = table.narrow ? Probe<NarrowEntry>(table, codes, values)
                                     : Probe<WideEntry>(table, codes, values);
  int misses = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const bool missed = rows.present(i) && (hits >> i & 1) == 0;
    misses += __popc(__ballot_sync(~0U, missed));
    if (missed && instruction.unknown_fails) {
      job.statuses[instruction.which].Fail(rows[i] * instruction.width + instruction.column,
                                           words[i]);
    }
    words[i] = values[i];
  }
  if (threadIdx.x % kWarp == 0 && misses > 0) atomicAdd(unknown + instruction.which, misses);
}

__device__ void ApplyFunction(const ColumnInstruction& instruction, const Registers& registers,
                              Words& words) {
  Words b;
  Words c;
  registers.Read(instruction, 1, b);
  registers.Read(instruction, 2, c);
  WithFunction(instruction.function, [&](auto f) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = f(words[i], b[i], c[i]);
  });
  if (!instruction.needs_narrowing()) return;
#pragma unroll
  for (int i = 0; i < kRows; ++i) words[i] = Narrow(instruction.function.result, words[i]);
}

__device__ void Store(const Job& job, int column, Rows rows, void* tile, const Words& words) {
  const bool tiled = job.tile_pitch > 0;
  const int64_t pitch = tiled ? job.tile_pitch : job.step.width;
  const int64_t first = (tiled ? threadIdx.x % kWarp : rows.first) * pitch + column;
  WithStoredType(job.step.type, [&](auto t) {
    auto* target = static_cast<decltype(t)*>(tiled ? tile : job.output) + first;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (rows.present(i)) target[i * kWarp * pitch] = FromWord<decltype(t)>(words[i]);
    }
  });
}

template <typename T>
__device__ void WriteTile(const Job& job, int64_t first_row, const void* tile) {
  const auto width = static_cast<uint32_t>(job.step.width);
  const auto elements =
      static_cast<uint32_t>(std::min<int64_t>(kTileRows, job.step.rows - first_row)) * width;
  T* output = static_cast<T*>(job.output) + first_row * width;
  for (uint32_t i = threadIdx.x; i < elements; i += kBlockThreads) {
    const uint32_t padding = job.tile_pitch == job.step.width ? 0 : i / width;
    __stcs(output + i, static_cast<const T*>(tile)[i + padding]);
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4) Columns(const __grid_constant__ Job job) {
  extern __shared__ uint64_t shared[];
  auto* unknown = reinterpret_cast<uint32_t*>(shared);
  void* tile = shared + (job.table_count + 1) / 2;
  for (int i = threadIdx.x; i < job.table_count; i += kBlockThreads) unknown[i] = 0;
  __syncthreads();

  Words first = {};
  Words rest[kColumnRegisters - 1];
  Registers registers{first, rest};
  const int64_t first_row = int64_t{blockIdx.x} * kTileRows;
  const Rows rows{first_row + threadIdx.x % kWarp, job.step.rows};
  for (int program = threadIdx.x / kWarp; program < job.step.programs;
       program += kBlockThreads / kWarp) {
    for (int at = job.starts[program], end = job.starts[program + 1]; at < end; ++at) {
      const ColumnInstruction instruction = job.instructions[at];
      Words words;
      registers.Read(instruction, 0, words);
      if (instruction.kind == ColumnInstruction::Kind::kLoad) {
        Load(job, instruction, rows, words);
      } else if (instruction.kind == ColumnInstruction::Kind::kLookUp) {
        LookUp(job, instruction, rows, unknown, words);
      } else {
        ApplyFunction(instruction, registers, words);
      }
      registers.Write(instruction.target, words);
      if (instruction.output_column >= 0) Store(job, instruction.output_column, rows, tile, words);
    }
  }
  __syncthreads();

  if (job.tile_pitch > 0) {
    job.element_size == 4 ? WriteTile<uint32_t>(job, first_row, tile)
                          : WriteTile<uint64_t>(job, first_row, tile);
  }
  for (int i = threadIdx.x; i < job.table_count; i += kBlockThreads) {
    if (unknown[i] == 0) continue;
    atomicAdd(reinterpret_cast<unsigned long long*>(&job.statuses[i].unknown_keys), unknown[i]);
  }
}

}  // namespace

void Launch(const ColumnsStep& step, const StepArgs& args, const Queue& queue) {
  Job job{step,
          static_cast<const ColumnInstruction*>(args.inputs[0]),
          static_cast<const int32_t*>(args.inputs[1]),
          args.resident_tables,
          args.table_statuses,
          static_cast<int>(args.tables.size()),
          args.outputs[0],
          SizeOf(step.type),
          step.width | 1,
          {}};
  std::copy(args.inputs.begin() + ColumnsStep::kFirstTensor, args.inputs.end(), job.inputs);
  if (job.element_size < 4 ||
      int64_t{job.tile_pitch} * kTileRows * job.element_size > kMostSharedBytes) {
    job.tile_pitch = 0;
  }
  const int shared_bytes =
      (job.table_count + 1) / 2 * 8 + job.tile_pitch * kTileRows * job.element_size;
  Columns<<<CeilDiv(step.rows, kTileRows), kBlockThreads, shared_bytes, queue.stream>>>(job);
}

}  // namespace fenc::cuda
