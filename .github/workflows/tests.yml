name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: python run.py download encoder
      - run: echo "VOXLIB_CAMPPLUS=$(python tools/campplus_for_tests.py "$RUNNER_TEMP/campplus")" >> "$GITHUB_ENV"
        shell: bash
      - run: python run.py test -q
      - run: python run.py run 01 05
