fenc_library(fenc_batching
  SOURCES scheduler.cc
  PUBLIC fenc_runtime Threads::Threads)
