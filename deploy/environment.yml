# What scripts/release builds with. Everything that ends up in the tarball is pinned.
name: fenc-release
channels:
  - conda-forge
dependencies:
  # Tools. The sysroot sets the oldest glibc that the tarball runs on.
  - cmake=4.4
  - gxx_linux-64=14.4
  - ninja=1.13
  - patchelf=0.17
  - pkg-config=0.29
  - sysroot_linux-64=2.28
  # The CUDA version sets the oldest driver: 580 for 13.0.
  - cuda-version=13.0
  - cuda-cudart-static=13.0.96
  - cuda-nvcc=13.0.88

  # Libraries. conda-forge lacks libcsv, so that one is the build machine's.
  - cli11=2.7.2
  - libabseil=20260526.0
  - libexif=0.6.26
  - libgrpc=1.83.1
  - libhwy=1.4.0
  - libjpeg-turbo=3.2.0
  - libonnx=1.22.0
  - libpng=1.6.59
  - libprotobuf=7.35.1
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - spdlog=1.17.0
  - yaml-cpp=0.8.0

  # What those need.
  - c-ares=1.34.8
  - fmt=12.1.0
  - libgcc=16.2.0
  - libre2-11=2025.11.05
  - libstdcxx=16.2.0
  - libzlib=1.3.2
  - zlib=1.3.2
