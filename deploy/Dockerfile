# From the repository's root: docker build --file deploy/Dockerfile --tag fenc:0.1.0 .

FROM debian:12-slim AS build
COPY . /source
RUN mkdir /opt/fenc && tar --extract --strip-components 1 --directory /opt/fenc \
    --file "$(/source/scripts/release)"

FROM debian:12-slim
COPY --from=build /opt/fenc /opt/fenc
# For `fenc --tls`.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# NVIDIA's container runtime mounts the driver's libraries that these name.
ENV PATH=/opt/fenc/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8001 8002
ENTRYPOINT ["fenc-server"]
CMD ["--model-repository", "/models", "--host", "0.0.0.0"]
