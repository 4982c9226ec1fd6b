# On a tag such as v0.2.0: the image for amd64 and arm64 and the chart, signed, in this repository's own registry.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # The Dockerfile's builder, so that anyone can repeat the build with the same compilers.
    container: docker.io/library/rust:1.95-bookworm
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with: {init-shell: none}
      - name: Match the tag with the crate, which a test matches with the chart
        run: grep --quiet --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo test --workspace --locked
      - run: cargo xtask dist --repository "ghcr.io/${GITHUB_REPOSITORY,,}" --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.arch }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # Sigstore takes this workflow's identity in place of a key.
      id-token: write
    defaults:
      run:
        # A login shell has the programs that setup-micromamba installs.
        shell: bash --login -eo pipefail {0}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: publish
          create-args: cosign=3.0.4 crane=0.21.6 kubernetes-helm=4.2.0
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: amd64, path: dist}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: arm64, path: dist}
      - name: Push and sign
        env:
          TOKEN: ${{ github.token }}
        run: |
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          .github/publish.sh dist "ghcr.io/${GITHUB_REPOSITORY,,}" "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm template gracecap dist/gracecap-*.tgz --namespace kube-system --kube-version 1.30.0 >dist/gracecap.yaml
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.tgz dist/*.json dist/gracecap.yaml
