FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked

# Debian rather than an empty image, so that `exec` steps have a shell.
FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /usr/share/doc/perfdsl/
COPY --from=build /src/target/dist/perfdsl /usr/local/bin/
RUN install -d -o 65532 -g 65532 /perfdsl
# A number, since Kubernetes cannot check a name against `runAsNonRoot`.
USER 65532:65532
ENV HOME=/tmp
WORKDIR /perfdsl
ENTRYPOINT ["perfdsl"]
