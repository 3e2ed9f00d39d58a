fenc_library(fenc_cuda
  SOURCES columns.cu general.cu lookup.cu map.cu reduce.cu window.cu
  PUBLIC fenc_core CUDA::cudart_static)
