# From the repository's root:
#   docker build -f deploy/Dockerfile --target server -t daggerfleet-server .
#   docker build -f deploy/Dockerfile --target worker -t daggerfleet-worker .

FROM mambaorg/micromamba:2 AS build
USER root
WORKDIR /src
COPY environment.yml .
RUN micromamba create --yes --prefix /opt/tools --file environment.yml
ENV PATH=/opt/tools/bin:$PATH CMAKE_PREFIX_PATH=/opt/tools
COPY . .
RUN cmake --preset release -DDAGGERFLEET_TESTS=OFF \
    && cmake --build --preset release \
    && deploy/bundle build/release /bundle/server server worker \
    && deploy/bundle build/release /bundle/worker worker

FROM debian:stable-slim AS base
RUN useradd --uid 10001 daggerfleet && install --directory --owner daggerfleet /data /outbox /secrets
ENV PATH=/opt/daggerfleet/bin:$PATH DAGGERFLEET_OUTBOX=/outbox
USER 10001

# The worker and the CLI, with no LibTorch and no RocksDB.
FROM base AS worker
COPY --from=build /bundle/worker /opt/daggerfleet
CMD ["daggerfleet-worker", "--help"]

FROM base AS server
COPY --from=build /bundle/server /opt/daggerfleet
ENV DAGGERFLEET_DATA=/data
VOLUME /data
EXPOSE 7420
CMD ["daggerfleet-server"]
