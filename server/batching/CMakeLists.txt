fenc_library(fenc_batching
  SOURCES fair_queue.cc first_axes.cc request.cc run_batch.cc scheduler.cc watchdog.cc workers.cc
  PUBLIC fenc_engine Threads::Threads)
