# The broker tests that pass against the stand-in, run against Redpanda's own image.
name: Redpanda

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"
  push:
    branches: [main]
    paths:
      - .github/workflows/redpanda.yaml
      - crates/broker-*/**
      - crates/core/src/broker*/**
      - crates/pki/**
      - crates/pods/src/redpanda/**
      - crates/redpanda/**
      - tests/e2e/broker*/**

permissions:
  contents: read

jobs:
  releases:
    runs-on: ubuntu-24.04
    outputs:
      tags: ${{ steps.find.outputs.tags }}
    steps:
      - id: find
        name: Find the latest patch of each of the last three feature releases
        env:
          GH_TOKEN: ${{ github.token }}
        shell: bash
        run: |
          tags=$(gh api --paginate 'repos/redpanda-data/redpanda/releases?per_page=100' \
              --jq '.[] | select(.prerelease | not) | .tag_name' |
            jq --raw-input --null-input --compact-output '
              [inputs | select(test("^v[0-9]+[.][0-9]+[.][0-9]+$")) | ltrimstr("v") | split(".") | map(tonumber)]
              | group_by(.[:2]) | map(max | map(tostring) | "v" + join(".")) | .[-3:]')
          echo "tags=$tags" >> "$GITHUB_OUTPUT"

  test:
    needs: releases
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        tag: ${{ fromJSON(needs.releases.outputs.tags) }}
    # The lab takes programs from Debian's packages, and makes namespaces and cgroups.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged --cgroupns=host
    env:
      QUORATE_REDPANDA_IMAGE: docker.redpanda.com/redpandadata/redpanda:${{ matrix.tag }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # The nodes' overlay mounts cannot be nested in the container's overlay file system.
      - run: echo "XDG_STATE_HOME=$RUNNER_TEMP" >> "$GITHUB_ENV"
      - name: Fetch the image
        run: |
          apt-get update -qq && apt-get install -qq -y skopeo
          skopeo copy "docker://$QUORATE_REDPANDA_IMAGE" "docker-archive:$RUNNER_TEMP/redpanda.tar:$QUORATE_REDPANDA_IMAGE"
      - name: Start the lab
        run: |
          # Each core of each broker takes about 11,000 of these.
          echo 1048576 > /proc/sys/fs/aio-max-nr
          cargo xtask up --brokers
          cargo xtask load-image "$RUNNER_TEMP/redpanda.tar"
      # `broker_cluster::roll` produces and consumes through a roll. A real broker needs a gigabyte, so they run one at a time.
      - name: Run the tests
        run: |
          cargo xtask exec -- cargo test --workspace --test e2e -- --ignored --test-threads=1 \
            broker_cluster:: broker:: guard::brokers:: --skip ipv6::
