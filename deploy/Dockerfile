# From the repository's root:  docker build --file deploy/Dockerfile --tag streameval .
FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY topics topics
COPY streameval streameval
RUN python -m venv /opt/streameval && /opt/streameval/bin/pip install --no-cache-dir .

FROM python:3.15-slim
COPY --from=build /opt/streameval /opt/streameval
RUN useradd --uid 10001 --no-create-home --home-dir /data streameval \
    && install --directory --owner streameval --group streameval /data
# Kernels are compiled for the machine that runs them, and kept beside the checkpoints.
ENV PATH=/opt/streameval/bin:$PATH NUMBA_CACHE_DIR=/data/kernels
USER 10001:10001
WORKDIR /data
VOLUME /data
# This opens /metrics and the probes. The page stays shut until STREAMEVAL_PAGE_TOKEN or page_listen is set.
EXPOSE 9464
ENTRYPOINT ["streameval"]
CMD ["serve", "--listen", "0.0.0.0:9464"]
