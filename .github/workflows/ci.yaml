name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The lab takes programs from Debian's packages, and makes namespaces and cgroups.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged --cgroupns=host
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # The nodes' overlay mounts cannot be nested in the container's overlay file system.
      - run: XDG_STATE_HOME="$RUNNER_TEMP" .ci/run
