FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source

# What your task imports, such as "scipy python-sat".
ARG PACKAGES=""
RUN if [ -n "$PACKAGES" ]; then pip install --no-cache-dir $PACKAGES; fi

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /data --no-create-home yielory \
    && install --directory --owner yielory --group yielory /data
USER yielory
WORKDIR /data
ENV NUMBA_CACHE_DIR=/data/.cache/numba PYTHONUNBUFFERED=1

ENTRYPOINT ["yielory"]
CMD ["--help"]
