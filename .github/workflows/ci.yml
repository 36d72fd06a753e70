name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1"  # A new release of a dependency can break what has not changed.

permissions:
  contents: read

env:
  UV_TORCH_BACKEND: cpu

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: .ci/lint

  check:
    needs: lint
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        script: [test, slow, installs, oldest, peers, cluster, kernels, browser, nvidia, jetson]
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - if: matrix.script == 'jetson'
        uses: mamba-org/setup-micromamba@v2
      - run: .ci/${{ matrix.script }}
