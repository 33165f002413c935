name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-22.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 120 || 30 }}
    strategy:
      fail-fast: false
      matrix:
        # The first list is that of `nox -t weekly`, and the second that of `nox`.
        lane: ${{ fromJSON(github.event_name == 'schedule' && '["current-full", "wide-full", "2022-full", "2024", "2025", "latest", "3.14", "versions", "upstream"]' || '["current", "lint", "wide", "2022", "core"]') }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.8
            3.10
            3.13
            3.14
            3.11
      - uses: actions/setup-java@v4
        if: github.event_name == 'schedule'
        with:
          distribution: temurin
          java-version: "17"
      - run: python3 -m venv .venv && .venv/bin/pip install "nox[pbs]" && .venv/bin/nox -s ${{ matrix.lane }}

  core-elsewhere:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install nox
      - run: python -m nox -s core
