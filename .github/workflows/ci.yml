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
        environments: ["lint,types,unit", "reference,kserve", "nginx,browser"]
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - if: matrix.environments == 'nginx,browser'
        run: apt-get update && apt-get install --yes --no-install-recommends nginx chromium
      - run: pip install tox
      - run: tox -e ${{ matrix.environments }}

  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        server: [seldon, mlserver, ray_serve, triton]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox
      - run: tox -e conformance-${{ matrix.server }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: conformance-${{ matrix.server }}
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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox
      - run: tox -e conformance -- ${{ matrix.target }} --lifecycle --check 'lifecycle.*'
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: lifecycle-${{ strategy.job-index }}
          path: reports/conformance

  report:
    needs: [conformance, lifecycle]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          path: reports/parts
      - run: harness report reports/parts --expect 12 --report reports/all
      - if: always()
        run: cat reports/all/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: reports/all
