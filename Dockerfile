# Any image with Rust 1.95 and a C compiler will do. The packed relocations need glibc 2.36 or musl 1.2.4.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm

FROM ${BUILDER_IMAGE} AS build
# It writes the list of crates into the binary, where scanners look for it.
RUN cargo install --locked cargo-auditable@0.7.7
WORKDIR /src
COPY . .
# Naming the target keeps the static linking away from proc macros, which must be shared objects.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,--no-eh-frame-hdr,-z,pack-relative-relocs,-T,.cargo/no-unwinding.ld" \
    cargo auditable build --release --locked --package gracecap --target "$target" --target-dir target \
 && cp "target/$target/release/gracecap" /gracecap

FROM scratch
LABEL org.opencontainers.image.title=gracecap org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /gracecap /gracecap
COPY LICENSE /LICENSE
# So that `kubectl exec … -- gracecap status` works without the slash.
ENV PATH=/
USER 65532:65532
ENTRYPOINT ["/gracecap"]
CMD ["run"]
