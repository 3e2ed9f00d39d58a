# Only cuDNN's header is needed here. The library is loaded at run time, if it is there.
if(FENC_CUDNN)
  find_path(CUDNN_INCLUDE_DIR cudnn.h REQUIRED)
  set(cudnn_source cudnn.cc)
  include_directories(SYSTEM ${CUDNN_INCLUDE_DIR})
else()
  set(cudnn_source no_cudnn.cc)
endif()

fenc_library(fenc_cuda
  SOURCES bag.cu columns.cu convolve.cu filter.cu filter_tiles.cu general.cu jpeg_scan.cu lookup.cu
    lrn.cu map.cu reduce.cu resample.cu sample.cu ${cudnn_source}
  PUBLIC fenc_core CUDA::cudart_static ${CMAKE_DL_LIBS})
