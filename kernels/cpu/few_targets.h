// Has Highway compile a file for SSE2, AVX2 and AVX-512 only. That is for kernels of much code,
// which use nothing that the other instruction sets add. It must precede Highway's headers.
#pragma once

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#endif
