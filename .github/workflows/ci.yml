name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        environments:
          - "lint,types,unit,slow,integration"
          - "lowest,newest"
          - "reference,tracing"
          - "nginx,browser"
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v5
      - if: matrix.environments == 'nginx,browser'
        run: apt-get update && apt-get install --yes --no-install-recommends nginx haproxy tinyproxy-bin chromium
      - run: pip install tox
      - uses: ./.github/actions/cache
        with:
          job: tests-${{ strategy.job-index }}
      - run: tox -e ${{ matrix.environments }}

  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        server: [seldon, mlserver, ray_serve, triton, kserve, mlflow]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install tox
      - uses: ./.github/actions/cache
        with:
          job: ${{ matrix.server }}
      - run: tox -e conformance-${{ matrix.server }}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: part-conformance-${{ matrix.server }}
          overwrite: true
          path: reports/conformance-${{ matrix.server }}

  lifecycle:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        target:
          - seldon
          - seldon:workers
          - mlserver
          - mlserver:batching
          - mlserver:workers
          - ray_serve
          - ray_serve:batching
          - ray_serve:workers
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install tox
      - uses: ./.github/actions/cache
        with:
          job: ${{ matrix.target }}
      - run: tox -e conformance -- ${{ matrix.target }} --lifecycle --check 'lifecycle.*'
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: part-lifecycle-${{ strategy.job-index }}
          overwrite: true
          path: reports/conformance

  ray-train:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install tox
      - uses: ./.github/actions/cache
        with:
          job: ray-train
      # Ubuntu keeps users from making the namespace that the training runs in.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: tox -e ray-train
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: ray-train
          overwrite: true
          path: reports/ray-train

  report:
    needs: [conformance, lifecycle]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install .
      - uses: actions/download-artifact@v7
        with:
          # A re-run is also offered the earlier attempt's merged report, which is not a part.
          pattern: part-*
          path: reports/parts
      - run: harness report reports/parts --expect 14 --report reports/all
      - if: always()
        run: cat reports/all/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: report
          overwrite: true
          path: reports/all
