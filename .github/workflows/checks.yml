# On a pull request: .ci/run, in the Debian that it is written for.
name: checks

on: pull_request

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: docker.io/library/rust:1.95-bookworm
      # The lab makes a network namespace and a root filesystem.
      options: --privileged --init
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with: {init-shell: none}
      - run: rustup component add clippy rustfmt
      - run: .ci/run
