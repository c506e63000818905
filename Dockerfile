# pybridge with both engines. See docs/reference/container.md.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source

# R, its packages and Python come prebuilt from conda-forge, at the versions in renv.lock.
COPY environment.yml renv.lock pyproject.toml ./
COPY tools/build_environment.py tools/image_environment.py tools/
RUN python3 -m venv /bootstrap \
    && /bootstrap/bin/pip install --quiet "py-rattler>=0.22,<0.31" pyyaml \
    && /bootstrap/bin/python tools/image_environment.py > image.yml \
    && /bootstrap/bin/python tools/build_environment.py image.yml /opt/pybridge \
    && rm -rf /bootstrap /root/.cache
ENV PATH=/opt/pybridge/bin:$PATH

# The one step that needs CRAN. Without it, ACTG 175 comes from the copy that pybridge bundles.
ARG SPEFF2TRIAL=yes
RUN if [ "$SPEFF2TRIAL" = yes ]; then \
        RENV_CONFIG_CACHE_ENABLED=FALSE Rscript \
            -e 'renv::restore(packages = "speff2trial", library = .Library, prompt = FALSE)' \
            -e 'library(speff2trial)'; \
    fi

COPY . .
RUN pip install --no-deps .

FROM ${BASE}
COPY --from=build /opt/pybridge /opt/pybridge
ENV PATH=/opt/pybridge/bin:$PATH \
    LANG=C.UTF-8 \
    XDG_CACHE_HOME=/var/cache/pybridge \
    NUMBA_CACHE_DIR=/var/cache/pybridge/numba \
    MPLCONFIGDIR=/var/cache/pybridge/matplotlib
# One replicate compiles the inner loops, so that no container has to. Any `--user` may add to them.
RUN useradd --create-home --uid 1000 pybridge \
    && install -d -o pybridge /data \
    && pybridge doctor \
    && pybridge study actg175 --only 1B --replicates 1 --out /tmp/first \
    && pybridge report /tmp/first \
    && rm -r /tmp/first \
    && chmod -R a+rwX /var/cache/pybridge
USER pybridge
WORKDIR /data
ENTRYPOINT ["pybridge"]
CMD ["--help"]
