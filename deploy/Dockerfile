# The image of the chart's DaemonSet. From the repository's root:
#   docker build -f deploy/Dockerfile -t cotenant:0.1.0 .
# It holds no CUDA: NVIDIA's container runtime mounts the node's driver.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends make ca-certificates
WORKDIR /source
COPY . .
RUN make install PREFIX=/opt/cotenant

FROM ${BASE}
COPY --from=build /opt/cotenant /usr/local
ENV COTENANT_RUNTIME_DIR=/run/cotenant
CMD ["cotenantd"]
