// Marks the scalar code that is compiled for both the CPU and the GPU.
#pragma once

#ifdef __CUDACC__
#define FENC_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define FENC_HOST_DEVICE __attribute__((always_inline)) inline
#endif

// The same for a long function, which would swell every kernel that might call it.
#ifdef __CUDACC__
#define FENC_OUT_OF_LINE __host__ __device__ __noinline__ inline
#else
#define FENC_OUT_OF_LINE __attribute__((noinline)) inline
#endif

// For a loop that nearly always runs once or twice, which nvcc would unroll at some cost.
#ifdef __CUDA_ARCH__
#define FENC_NO_UNROLL _Pragma("unroll 1")
#else
#define FENC_NO_UNROLL
#endif
