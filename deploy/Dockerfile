# From the repository's root: docker build --file deploy/Dockerfile --tag rescind:0.3.0 .
FROM python:3.11-slim-bookworm AS build
# PyTorch's build, by uv's name for it. A silo with a GPU needs a CUDA one, such as cu130.
ARG TORCH_BACKEND=cpu
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt uv \
    && python -m venv /opt/rescind \
    && uv pip install --python /opt/rescind --no-cache --compile-bytecode \
        --torch-backend "$TORCH_BACKEND" --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# The report needs these fonts for scripts other than Latin, Greek and Cyrillic.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp rescind \
    && install --directory --owner rescind --mode 700 /var/lib/rescind /var/lib/rescind-anchor /invitation
COPY --from=build /opt/rescind /opt/rescind
ENV PATH=/opt/rescind/bin:$PATH RESCIND_DIR=/var/lib/rescind/state RESCIND_ANCHOR=/var/lib/rescind-anchor/anchor
# Where libpq looks for a database's password and certificates, if they are mounted.
ENV PGPASSFILE=/etc/rescind/pgpass PGSSLROOTCERT=/etc/rescind/root.crt \
    PGSSLCERT=/etc/rescind/postgresql.crt PGSSLKEY=/etc/rescind/postgresql.key
USER 10001:10001
ENTRYPOINT ["rescind"]
CMD ["--help"]
