# From the repository's root: docker build --file deploy/Dockerfile --tag fenc:0.2.0 .

# A Python with pip is all that scripts/setup needs to fetch the toolchain.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN tarball=$(/source/scripts/release) && mkdir /opt/fenc && \
    tar --extract --strip-components 1 --directory /opt/fenc --file "$tarball"

FROM debian:12-slim
COPY --from=build /opt/fenc /opt/fenc
# For `fenc --tls`.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/opt/fenc/bin:/usr/local/nvidia/bin:$PATH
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
