fenc_library(fenc_core SOURCES map_step.cc PUBLIC fenc_base)
