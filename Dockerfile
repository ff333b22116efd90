# `percepta serve`, from the archive in dist/, which `make dist` writes or a release has:
#   docker build -t percepta .
#   docker run -p 8080:8080 -v percepta:/cache -e PERCEPTA_API_KEY=KEY percepta -m google/siglip-base-patch16-224
# The server listens beyond loopback here, so it starts only with a key or with --no-api-key.
ARG BASE=debian:13-slim
FROM $BASE

# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /cache
RUN --mount=type=bind,source=dist,target=/dist \
    tar -xf /dist/percepta-*-linux-"$(uname -m)".tar.gz --strip-components=1 -C /usr/local

USER 10001:10001
ENV HF_HOME=/cache
VOLUME /cache
EXPOSE 8080 3003
ENTRYPOINT ["percepta", "serve", "--host", "0.0.0.0"]
CMD ["--help"]
