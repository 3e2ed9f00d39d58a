// Checks that a baseline JPEG's compressed data holds exactly its picture's blocks (ITU-T T.81,
// annex F), by following the Huffman codes and keeping no values.
//
// The data is cut into pieces, to be walked at once. Where a piece's first code starts is known
// only from the piece before it. But a walk from a wrong place soon falls into step with the right
// one, so each piece starts from a guess, and is walked again until it starts where the last ended.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/core/word.h"

namespace fenc {

inline constexpr int64_t kMaxScanBytes = 1 << 27;  // So that 32 bits count its bits.
inline constexpr int kScanPieces = 512;
inline constexpr int kScanBytesReadAhead = 16;
inline constexpr int kLongestCode = 16;

// What one code does. A block has 64 coefficients: one DC, and then the AC.
struct alignas(4) ScanMove {
  uint8_t bits;          // Of the code and the value after it.
  uint8_t coefficients;  // That it passes.
  uint8_t most;          // If the block then has more than these, the data is damaged.
};

struct HuffmanTable {
  // `code` is the next 16 bits. The move has no bits if its code is longer than `known` bits.
  FENC_HOST_DEVICE ScanMove MoveOf(uint32_t code, int known = kLongestCode) const {
    int length = 1;
    for (const uint32_t limit : limits) length += code >= limit ? 1 : 0;
    if (length > known) return known == kLongestCode ? ScanMove{1, 1, 0} : ScanMove{};
    const int symbol = symbols[offsets[length - 1] + (code >> (kLongestCode - length))];
    const int value_bits = symbol & 15;
    const auto bits = static_cast<uint8_t>(length + value_bits);
    if (is_dc) return {bits, 1, 1};
    if (symbol == 0x00) return {bits, 64, 255};  // The end of the block.
    if (symbol == 0xF0) return {bits, 16, 63};   // Sixteen zeros.
    return {bits, static_cast<uint8_t>((symbol >> 4) + 1),
            static_cast<uint8_t>(value_bits >= 1 && value_bits <= 10 ? 64 : 0)};
  }

  // By length: its codes, filled to 16 bits, are below the limit. A code plus the offset is the
  // index of its symbol.
  std::array<uint32_t, kLongestCode> limits;
  std::array<int32_t, kLongestCode> offsets;
  std::array<uint8_t, 256> symbols;
  bool is_dc;
};

struct ScanPlace {
  FENC_HOST_DEVICE bool operator==(const ScanPlace& other) const {
    return bit == other.bit && block == other.block && coefficient == other.coefficient;
  }

  uint32_t bit;
  uint32_t block;  // In its MCU, which is the blocks of all components for one patch of pixels.
  uint32_t coefficient;
};

struct ScanWalk {
  FENC_HOST_DEVICE bool Follows(int32_t earlier_mcus) const {
    return !is_damaged && (mcus_before < 0 || mcus_before == earlier_mcus);
  }

  ScanPlace end;
  int32_t mcus;         // That ended in it.
  int32_t mcus_before;  // What the earlier pieces must add up to, if an interval ended. Else -1.
  bool is_damaged;
};

// In memory it is followed by the bit at which each restart interval ends, and the data without its
// markers and stuffed bytes.
struct alignas(16) JpegScan {
  static constexpr int kTables = 4;  // Two for DC, and then two for AC.

  // Walk finds moves in a list. For each table it has the short codes by their first ten bits, and
  // then the codes that start with six ones, as the long ones usually do, by their other ten.
  static constexpr int kIndexBits = 10;
  static constexpr uint32_t kIndexes = 1 << kIndexBits;
  static constexpr uint32_t kSixOnes = 0x10000 - kIndexes;
  static constexpr int kListedMoves = kTables * 2 * kIndexes;

  FENC_HOST_DEVICE ScanMove ListedMove(uint32_t index) const {
    const HuffmanTable& table = tables[index / (2 * kIndexes)];
    return (index & kIndexes) != 0
               ? table.MoveOf(kSixOnes + index % kIndexes)
               : table.MoveOf(index % kIndexes << (kLongestCode - kIndexBits), kIndexBits);
  }

  FENC_HOST_DEVICE const uint32_t* ends() const {
    return reinterpret_cast<const uint32_t*>(this + 1);
  }

  // Shorter pieces would only take more rounds to fall into step.
  FENC_HOST_DEVICE uint32_t StartOf(int piece) const {
    const uint32_t bits = ends()[intervals - 1];
    return std::min(piece * std::max(bits / kScanPieces + 1, 512U), bits);
  }

  // It goes on past damage, which may be no more than a wrong guess.
  FENC_HOST_DEVICE ScanWalk Walk(ScanPlace from, uint32_t until, const ScanMove* moves) const {
    int32_t interval = 0;
    for (int32_t past = intervals; interval < past;) {
      const int32_t middle = (interval + past) / 2;
      if (ends()[middle] <= from.bit) {
        interval = middle + 1;
      } else {
        past = middle;
      }
    }
    ScanWalk walk{from, 0, -1, false};
    for (ScanPlace& at = walk.end; at.bit < until;) {
      // An interval's last byte is filled with ones, and no code is all ones.
      const uint32_t end = ends()[interval];
      const uint32_t next_bits = FollowCodes(walk, std::min(until, end - 7), moves);
      const bool ends_mcu = at.coefficient == 0 && at.block == 0;
      if (at.bit + 8 <= end ||
          (at.bit < end && (!ends_mcu || (next_bits | ~0U >> (end - at.bit)) != ~0U)))
        continue;
      const int32_t before = std::min(++interval * mcus_in_interval, mcus) - walk.mcus;
      walk.is_damaged |= at.bit > end || !ends_mcu || before < 0 || !walk.Follows(before);
      walk.mcus_before = before;
      at = {end, 0, 0};
    }
    return walk;
  }

  // Follows one code, and more up to `until`, and gives the 32 bits after them. Each code waits for
  // the last, and on a GPU a branch is slow, so this loop has only a rare one.
  FENC_HOST_DEVICE uint32_t FollowCodes(ScanWalk& walk, uint32_t until,
                                        const ScanMove* moves) const {
    const auto highest_byte_first = [](uint32_t word) {
      return word << 24 | (word & 0xFF00) << 8 | (word >> 8 & 0xFF00) | word >> 24;
    };
    const uint32_t choices = tables_of_blocks;
    const auto table_of = [choices](uint32_t block, uint32_t is_ac) {
      return 2 * is_ac + (choices >> (2 * block + is_ac) & 1);
    };
    const uint32_t last_block = blocks_in_mcu - 1;
    uint32_t bit = walk.end.bit;
    uint32_t block = walk.end.block;
    uint32_t coefficient = walk.end.coefficient;
    const uint32_t* words = ends() + intervals + bit / 32;
    uint32_t high = highest_byte_first(words[0]);
    uint32_t low = highest_byte_first(words[1]);
    uint32_t ahead = *(words += 2);
    const auto bits_at = [&](uint32_t at) {
      return static_cast<uint32_t>((uint64_t{high} << 32 | low) << (at % 32) >> 32);
    };
    uint32_t table = table_of(block, coefficient > 0 ? 1 : 0);
    int32_t excess = 0;
    do {
      const uint32_t code = bits_at(bit) >> 16;
      const uint32_t index = code >= kSixOnes ? code - kSixOnes + kIndexes : code >> 6;
      ScanMove move = moves[table * 2 * kIndexes + index];
      if (move.bits == 0) move = tables[table].MoveOf(code);
      if (bit % 32 + move.bits >= 32) {
        high = low;
        low = highest_byte_first(ahead);
        ahead = *++words;
      }
      bit += move.bits;
      coefficient += move.coefficients;
      excess = std::max(excess, static_cast<int32_t>(coefficient - move.most));
      const bool ends_block = coefficient >= 64;
      const uint32_t next_block = block == last_block ? 0 : block + 1;
      const uint32_t same_table = table_of(block, 1);
      const uint32_t next_table = table_of(next_block, 0);
      walk.mcus += ends_block && next_block == 0 ? 1 : 0;
      table = ends_block ? next_table : same_table;
      block = ends_block ? next_block : block;
      coefficient = ends_block ? 0 : coefficient;
    } while (bit < until);
    walk.end = {bit, block, coefficient};
    walk.is_damaged |= excess > 0;
    return bits_at(bit);
  }

  std::array<HuffmanTable, kTables> tables;
  uint32_t tables_of_blocks;  // Two bits for each block: which DC table, and which AC table.
  int32_t blocks_in_mcu;
  int32_t mcus;
  int32_t mcus_in_interval;
  int32_t intervals;
};

}  // namespace fenc
