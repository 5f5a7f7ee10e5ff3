name: Cache the reference environments
description: Keeps the servers' environments and the trained model between runs.
inputs:
  job:
    description: Tells apart jobs that build different environments.
    required: true
runs:
  using: composite
  steps:
    # An environment links to the Python that built it, so the key names that Python.
    - id: python
      shell: bash
      run: echo "version=$(python -c 'import platform; print(platform.python_version())')" >> "$GITHUB_OUTPUT"
    - uses: actions/cache@v5
      with:
        # The training environment is large, and is not needed once the model is there.
        path: |
          ~/.cache/serving-harness/environments/*
          ~/.cache/serving-harness/models
          !~/.cache/serving-harness/environments/taxi-*
        key: ${{ inputs.job }}-${{ runner.os }}-${{ steps.python.outputs.version }}-${{ hashFiles('servers/*/*.txt', 'servers/taxi/*.py', 'examples/*/requirements.txt', 'tests/**/requirements.txt') }}
