// A block makes one tile of rows after another, and each of its warps takes one plain column or
// program at a time. All lanes then follow the same instruction, and each applies it to several
// rows.
//
// Text, hashes and tables' deltas cost registers, so only the kernels that are `kGeneral` have
// them. In a register, a string is its TextPlace among the step's inputs.

#include <algorithm>

#include "kernels/core/hashes.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/probe.cuh"

namespace fenc::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kWarps = kBlockThreads / kWarp;
constexpr int kRows = 2;  // For each thread. With more, the registers spill.
constexpr int kTileRows = kWarp * kRows;
constexpr int kBlocksPerMultiprocessor = 4;
// With the counters of unknown keys, these stay within the 48 KiB that any launch may have.
constexpr int kMaxTileBytes = 24 << 10;
constexpr size_t kMaxCodeBytes = 16 << 10;

struct Job {
  __device__ TextRef TextOf(Word word) const {
    const TextPlace place = TextPlace::Of(word);
    return LoadText(inputs[place.tensor - ColumnsStep::kFirstTensor], place.position);
  }

  ColumnsStep step;
  const PlainColumn* plain;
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

  const void* inputs[kMaxColumnInputs];
};

using Words = Word[kRows];

// Register 0 is the only one that most programs use, and is a real register. The rest are indexed
// at run time, and so live in local memory.
struct Registers {
  template <bool kGeneral>
  __device__ void Read(const ColumnInstruction& instruction, int operand, Words& words) const {
    const int source = instruction.sources[operand];
    if (source > 0) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) words[i] = rest[source - 1][i];
    } else {
      const Word constant = kGeneral && instruction.function.operand == DataType::kBytes
                                ? TextPlace{ColumnsStep::kFirstTensor + instruction.which,
                                            instruction.column + operand}
                                      .word()
                                : instruction.constants[operand];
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

// This thread's rows of the tile. Those past the end reread the last row, and are neither stored
// nor counted.
struct Rows {
  __device__ static int InTile(int i) { return threadIdx.x % kWarp + i * kWarp; }

  __device__ bool present(int i) const { return InTile(i) < count; }
  __device__ int operator[](int i) const { return min(InTile(i), count - 1); }

  int64_t first;  // The tile's.
  int count;
};

template <bool kGeneral>
__device__ void Load(const Job& job, int which, DataType type, int width, int column, Rows rows,
                     Words& words) {
  if (kGeneral && type == DataType::kBytes) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      words[i] =
          TextPlace{ColumnsStep::kFirstTensor + which, (rows.first + rows[i]) * width + column}
              .word();
    }
    return;
  }
  const void* input = job.inputs[which];
  const auto load = [&](auto t) {
    const auto* source = static_cast<const decltype(t)*>(input) + rows.first * width + column;
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = ToWord(source[rows[i] * width]);
  };
  // Two comparisons find the usual types sooner than a jump table does.
  if (type == DataType::kInt64) return load(int64_t{});
  type == DataType::kFp32 ? load(float{}) : WithStoredType(type, load);
}

// The next two replace keys by their values, and return a bit for each row whose key is known.
template <bool kGeneral>
__device__ __forceinline__ uint32_t FindNumbers(const TableView& table, DataType key_type,
                                                Word fallback, Words& words) {
  if (IsFloat(key_type)) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = CanonicalKeyOfWord(key_type, words[i]);
  }
  Words keys;
  uint64_t codes[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    keys[i] = words[i];
    codes[i] = table.coder.Code(keys[i]);
    words[i] = fallback;
  }
  const uint32_t suspects = kGeneral && table.delta != nullptr ? Suspects(table.changed, codes) : 0;
  uint32_t hits = Probe(table, codes, words);
  ApplyDeltaTo(table, suspects, [&](int i) { return Pick(keys, i); }, fallback, hits, words);
  return hits;
}

__device__ __forceinline__ uint32_t FindTexts(const Job& job, const TableView& table, Word fallback,
                                              Words& words) {
  TextRef keys[kRows];
  uint64_t codes[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    keys[i] = job.TextOf(words[i]);
    words[i] = fallback;
  }
  uint32_t hits = ProbeTexts(table, keys, codes, words);
  if (table.delta != nullptr) {
    ApplyDeltaTo(
        table, Suspects(table.changed, codes), [&](int i) { return Pick(keys, i); }, fallback, hits,
        words);
  }
  return hits;
}

// Replaces keys by their values, counts those that are unknown, and returns a bit for each of them.
template <bool kGeneral>
__device__ __forceinline__ uint32_t LookUp(const Job& job, const TableView& table,
                                           DataType key_type, Word fallback, Rows rows,
                                           uint32_t& unknown, Words& words) {
  uint32_t misses = ~(kGeneral && key_type == DataType::kBytes
                          ? FindTexts(job, table, fallback, words)
                          : FindNumbers<kGeneral>(table, key_type, fallback, words));
  int count = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (!rows.present(i)) misses &= ~(1U << i);
    count += __popc(__ballot_sync(~0U, misses >> i & 1));
  }
  if (threadIdx.x % kWarp == 0 && count > 0) atomicAdd(&unknown, count);
  return misses;
}

template <bool kGeneral>
__device__ void LookUp(const Job& job, const ColumnInstruction& instruction, const TableView& table,
                       Rows rows, uint32_t* unknown, Words& words) {
  Words keys;
#pragma unroll
  for (int i = 0; i < kRows; ++i) keys[i] = words[i];
  const uint32_t misses =
      LookUp<kGeneral>(job, table, instruction.function.operand, instruction.constants[2], rows,
                       unknown[instruction.which], words);
  if (!instruction.unknown_fails) return;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if ((misses >> i & 1) == 0) continue;
    job.statuses[instruction.which].Fail(
        (rows.first + rows[i]) * instruction.width + instruction.column, keys[i]);
  }
}

__device__ void Hash(const Job& job, HashFunction function, Words& words) {
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    words[i] = function.operand == DataType::kBytes ? HashOf(function, job.TextOf(words[i]))
                                                    : HashOf(function, words[i]);
  }
}

template <bool kGeneral>
__device__ void ApplyFunction(const Job& job, const ColumnInstruction& instruction,
                              const Registers& registers, Words& words) {
  Words b;
  Words c = {};
  const Function function = instruction.function;
  registers.Read<kGeneral>(instruction, 1, b);
  if (function.op == Op::kWhere) registers.Read<kGeneral>(instruction, 2, c);
  if (kGeneral && function.op == Op::kEqual && function.operand == DataType::kBytes) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = SameText(job.TextOf(words[i]), job.TextOf(b[i]));
    return;
  }
  WithFunction(function, [&](auto f) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) words[i] = f(words[i], b[i], c[i]);
  });
  if (!instruction.needs_narrowing()) return;
#pragma unroll
  for (int i = 0; i < kRows; ++i) words[i] = Narrow(function.result, words[i]);
}

template <typename T>
__device__ __forceinline__ void StoreAs(const Job& job, int column, Rows rows, void* tile,
                                        const Words& words) {
  const auto store = [&](T* target, int pitch) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (rows.present(i)) target[Rows::InTile(i) * pitch + column] = FromWord<T>(words[i]);
    }
  };
  if (job.tile_pitch > 0) return store(static_cast<T*>(tile), job.tile_pitch);
  store(static_cast<T*>(job.output) + rows.first * job.step.width, job.step.width);
}

__device__ void Store(const Job& job, int column, Rows rows, void* tile, const Words& words) {
  WithStoredType(job.step.type,
                 [&](auto t) { StoreAs<decltype(t)>(job, column, rows, tile, words); });
}

template <bool kGeneral>
__device__ void MakePlainColumn(const Job& job, const PlainColumn& plain, const TableView* tables,
                                Rows rows, uint32_t* unknown, void* tile) {
  Words words;
  Load<kGeneral>(job, plain.input, plain.input_type, plain.width, plain.column, rows, words);
  if (plain.table != PlainColumn::kNoTable) {
    LookUp<kGeneral>(job, tables[plain.table], plain.input_type, plain.default_value, rows,
                     unknown[plain.table], words);
  }
  if (job.step.type != DataType::kFp32) return Store(job, plain.output_column, rows, tile, words);
  WithPlainValue(plain.value_type, [&](auto t) {
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      words[i] = ToWord(plain.Finish(static_cast<float>(FromWord<decltype(t)>(words[i]))));
  });
  StoreAs<float>(job, plain.output_column, rows, tile, words);
}

template <typename T>
__device__ void WriteTile(const Job& job, Rows rows, const void* tile) {
  const auto width = static_cast<uint32_t>(job.step.width);
  const auto elements = static_cast<uint32_t>(rows.count) * width;
  T* output = static_cast<T*>(job.output) + rows.first * width;
  for (uint32_t i = threadIdx.x; i < elements; i += kBlockThreads) {
    const uint32_t padding = job.tile_pitch == job.step.width ? 0 : i / width;
    __stcs(output + i, static_cast<const T*>(tile)[i + padding]);
  }
}

// Copies an array to shared memory, since in L1 the tables' entries would keep evicting it.
// Advances `shared` past the copy.
template <typename T>
__device__ const T* Stage(const T* from, int count, uint64_t*& shared) {
  const int words = count * sizeof(T) / sizeof(uint64_t);
  for (int i = threadIdx.x; i < words; i += kBlockThreads)
    shared[i] = reinterpret_cast<const uint64_t*>(from)[i];
  shared += words;
  return reinterpret_cast<const T*>(shared - words);
}

// Programs can call any function, which costs registers and a stack, so a step of plain columns has
// a kernel without them.
template <bool kStagesCode, bool kHasPrograms, bool kGeneral>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    Columns(const __grid_constant__ Job job) {
  extern __shared__ uint64_t shared[];
  auto* unknown = reinterpret_cast<uint32_t*>(shared);
  for (int i = threadIdx.x; i < job.table_count; i += kBlockThreads) unknown[i] = 0;
  uint64_t* tile = shared + (job.table_count + 1) / 2;
  const PlainColumn* plain =
      kStagesCode ? Stage(job.plain, job.step.plain_columns, tile) : job.plain;
  const ColumnInstruction* code =
      kStagesCode ? Stage(job.instructions, job.step.instructions, tile) : job.instructions;
  const TableView* tables = kStagesCode ? Stage(job.tables, job.table_count, tile) : job.tables;

  Words first = {};
  Words rest[kColumnRegisters - 1];
  Registers registers{first, rest};
  const int64_t stride = int64_t{gridDim.x} * kTileRows;
  for (int64_t row = int64_t{blockIdx.x} * kTileRows; row < job.step.rows; row += stride) {
    const Rows rows{row, static_cast<int>(std::min<int64_t>(kTileRows, job.step.rows - row))};
    __syncthreads();
    int task = threadIdx.x / kWarp;
    for (; task < job.step.plain_columns; task += kWarps)
      MakePlainColumn<kGeneral>(job, plain[task], tables, rows, unknown, tile);
    for (int program = task - job.step.plain_columns; kHasPrograms && program < job.step.programs;
         program += kWarps) {
      const ColumnInstruction* at = code + job.starts[program];
      const ColumnInstruction* end = code + job.starts[program + 1];

      for (; at < end; ++at) {
        Words words;
        if (at->kind == ColumnInstruction::Kind::kLoad) {
          Load<kGeneral>(job, at->which, at->function.result, at->width, at->column, rows, words);
        } else {
          registers.Read<kGeneral>(*at, 0, words);
          if (at->kind == ColumnInstruction::Kind::kLookUp) {
            LookUp<kGeneral>(job, *at, tables[at->which], rows, unknown, words);
          } else if (kGeneral && at->kind == ColumnInstruction::Kind::kHash) {
            Hash(job, at->hash(), words);
          } else {
            ApplyFunction<kGeneral>(job, *at, registers, words);
          }
        }
        registers.Write(at->target, words);
        if (at->output_column >= 0) Store(job, at->output_column, rows, tile, words);
      }
    }
    __syncthreads();
    if (job.tile_pitch == 0) continue;
    job.element_size == 4 ? WriteTile<uint32_t>(job, rows, tile)
                          : WriteTile<uint64_t>(job, rows, tile);
  }
  for (int i = threadIdx.x; i < job.table_count; i += kBlockThreads) {
    if (unknown[i] == 0) continue;
    atomicAdd(reinterpret_cast<unsigned long long*>(&job.statuses[i].unknown_keys), unknown[i]);
  }
}

}  // namespace

void Launch(const ColumnsStep& step, const StepArgs& args, const Queue& queue) {
  Job job{step,
          static_cast<const PlainColumn*>(args.inputs[0]),
          static_cast<const ColumnInstruction*>(args.inputs[1]),
          static_cast<const int32_t*>(args.inputs[2]),
          args.resident_tables,
          args.table_statuses,
          static_cast<int>(args.tables.size()),
          args.outputs[0],
          SizeOf(step.type),
          step.width | 1,
          {}};
  std::copy(args.inputs.begin() + ColumnsStep::kFirstTensor, args.inputs.end(), job.inputs);
  if (job.element_size < 4 || job.tile_pitch * kTileRows * job.element_size > kMaxTileBytes)
    job.tile_pitch = 0;
  const size_t code_bytes = step.plain_columns * sizeof(PlainColumn) +
                            step.instructions * sizeof(ColumnInstruction) +
                            args.tables.size_bytes();
  const bool stages_code = code_bytes <= kMaxCodeBytes;
  const size_t shared_bytes = (job.table_count + 1) / 2 * 8 + (stages_code ? code_bytes : 0) +
                              job.tile_pitch * kTileRows * job.element_size;
  const auto blocks = std::min<int64_t>(CeilDiv(step.rows, kTileRows),
                                        queue.limits.multiprocessors * kBlocksPerMultiprocessor);
  const auto has_delta = [](const TableView& table) { return table.delta != nullptr; };
  auto* kernel = step.programs > 0 ? Columns<true, true, false> : Columns<true, false, false>;
  if (step.has_text_or_hashes || std::any_of(args.tables.begin(), args.tables.end(), has_delta)) {
    kernel = step.programs > 0 ? Columns<true, true, true> : Columns<true, false, true>;
    if (!stages_code) kernel = Columns<false, true, true>;
  } else if (!stages_code) {
    kernel = Columns<false, true, false>;
  }
  kernel<<<blocks, kBlockThreads, shared_bytes, queue.stream>>>(job);
}

}  // namespace fenc::cuda
