# The conda-forge packages that development, CI and the release all use. scripts/setup installs
# `build` and the groups that a task adds to it, exactly as lock.json has them. After a change here,
# run `.venv/bin/python toolchain/lock.py`.

groups:
  build:
    - ccache
    - cmake=4.4
    - gxx_linux-64=14.4
    - ninja
    - patchelf
    - pkg-config
    - python=3.11
    - sysroot_linux-64=2.28  # The oldest glibc that the programs run on.
    - cuda-version=13.0  # It sets the oldest driver, 580.
    - cuda-cudart-static
    - cuda-nvcc
    - libcudnn-dev
    - libnvjpeg-dev
    - cli11
    - dlpack
    - libarrow=25
    - libboost-headers
    - libexif
    - libgrpc=1.82.1
    - libhwy
    - libjpeg-turbo
    - libonnx
    - libopentelemetry-cpp
    - libparquet
    - libpng
    - libwebp-base
    - nanobind
    - nlohmann_json
    - onnxruntime-cpp 1.24.* *_cpu
    - openssl=3
    - prometheus-cpp
    - simdjson
    - spdlog
    - yaml-cpp
    - zlib
  tests:
    - benchmark
    - curl
    - gmock
    - grpcurl
    - gtest
    - prometheus
  clang:
    - clang-tools=22
    - clangxx=22
    - compiler-rt=22
    - libclang13=22  # Any later one would bring a second LLVM.
    - llvm-tools=22  # Its symbolizer names the addresses in a sanitizer's report.
  deploy:
    - docker-compose
    - etcd=3.4
    - kubernetes-client=1.34
    - kubernetes-helm=4
    - kubernetes-server=1.34
    - rclone

# Groups that conflict with the rest, so each is solved alone and installed in a folder of its own.
separate:
  # perf_analyzer's wheel needs glibc 2.38, and opens CUDA's runtime for shared memory.
  perf_analyzer:
    - cuda-cudart=13.0
    - libstdcxx
    - sysroot_linux-64=2.39
  # They build the image with no daemon, and run it. Buildah does not start without netavark.
  image:
    - buildah
    - netavark
    - runc  # crun refuses a machine that mounts both versions of cgroups.
  # For Spark, in the tests.
  java:
    - openjdk=21
  # References for the image tests. They would replace the toolchain's OpenMP.
  pytorch:
    - nomkl
    - numpy=2.4
    - python=3.11
    - pytorch 2.13.* cpu_generic*
    - torchvision 0.28.* cpu*

# Only cuDNN's headers are needed: the server loads the machine's own library, if there is one.
left_out:
  - cuda-nvrtc
  - libcublas
  - libcudnn
  # Buildah needs these only for a Dockerfile's RUN, and scripts/image has it run none.
  - cni
  - cni-plugins
  - conmon
  - libslirp
  - slirp4netns
