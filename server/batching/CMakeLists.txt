fenc_library(fenc_batching
  SOURCES fair_queue.cc request.cc run_batch.cc scheduler.cc workers.cc
  PUBLIC fenc_runtime Threads::Threads)
