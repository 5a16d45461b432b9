# From the repository's root: docker build --file deploy/Dockerfile --tag rescind:0.1.0 .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/rescind \
    && /opt/rescind/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# The fonts add the scripts that the report's own lack.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-core \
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
