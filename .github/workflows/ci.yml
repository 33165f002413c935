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
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # Once a week: the newest release of every library, the oldest, and the newest Python.
        lane: ${{ fromJSON(github.event_name == 'schedule' && '["latest", "2024", "3.14"]' || '["lint", "core", "2022", "2025", "current", "wide", "upstream"]') }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.8
            3.13
            3.14
            3.11
      - uses: actions/setup-java@v4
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
