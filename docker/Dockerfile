# From the top of the checkout: docker build -f docker/Dockerfile -t unsmear .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/unsmear
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY engine engine
COPY service service
COPY clients clients
RUN /opt/unsmear/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]" \
    && /opt/unsmear/bin/pip uninstall --yes pip \
    && find /opt/unsmear -type d -name tests -path "*/scipy/*" -prune -exec rm -r {} +

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /data unsmear && install -d -o unsmear -m 700 /data
COPY --from=build /opt/unsmear /opt/unsmear
# Compiled kernels suit one CPU type, so they are made on the first start and kept in the volume.
ENV PATH=/opt/unsmear/bin:$PATH \
    UNSMEAR_DATABASE_URL=sqlite:////data/sessions.db \
    NUMBA_CACHE_DIR=/data/kernels \
    XDG_CACHE_HOME=/data/cache \
    TMPDIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# With no proxies: Docker hands a host's http_proxy to every container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
CMD ["unsmear", "serve", "--host", "0.0.0.0"]
