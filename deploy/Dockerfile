# From the repository's root: docker build --file deploy/Dockerfile --tag fenc:0.2.0 .
# scripts/image builds the last stage with no daemon, from files that it lays out in the same way.

# A Python with pip is all that scripts/setup needs to fetch the toolchain.
FROM python:3.11-slim-bookworm AS build
COPY . /source
WORKDIR /source
RUN tarball=$(scripts/release) && python3 -m scripts.image_root "${tarball%.tar.gz}" /image

FROM scratch
COPY --from=build /image /
ENV PATH=/opt/fenc/bin:/usr/local/nvidia/bin:/usr/local/bin:/usr/sbin:/usr/bin
# NVIDIA's container runtime mounts the driver's libraries that these name, and registers them.
# The hardware JPEG decoders need those of `video`.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
# GKE only mounts the driver here. fenc's own libraries still come first, by their RPATH.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8000 8001 8002
ENTRYPOINT ["fenc-server"]
CMD ["--model-repository", "/models", "--host", "0.0.0.0", "--http-port", "8000"]
