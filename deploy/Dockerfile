# From the top of the repository: docker build --file deploy/Dockerfile --tag ecorad-node .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python3 -m venv /opt/ecorad \
    && /opt/ecorad/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/ecorad /opt/ecorad
COPY --chmod=755 deploy/ecorad.sh /usr/local/bin/ecorad
RUN groupadd --gid 10001 ecorad \
    && useradd --uid 10001 --gid ecorad --home-dir /tmp --no-log-init ecorad \
    && install --directory --owner ecorad --group ecorad --mode 700 /var/lib/ecorad
USER 10001:10001
# Kernels are compiled for the processor that they meet, so not when the image is built.
ENV NUMBA_CACHE_DIR=/var/lib/ecorad/kernels
WORKDIR /var/lib/ecorad
VOLUME /var/lib/ecorad
EXPOSE 11112 8112
ENTRYPOINT ["ecorad"]
CMD ["serve", "--data", "node", "--config", "/etc/ecorad/node.toml"]
