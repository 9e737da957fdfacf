# Copy this to .github/workflows/, set the variable VOLQUAKE_REPOSITORY to the owner/name of Volquake's repository,
# and put your driver in `args`.
name: Storage conformance
on: [pull_request, workflow_dispatch]
permissions: {contents: read}

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {repository: "${{ vars.VOLQUAKE_REPOSITORY }}"}
      - run: mv "$(ci/release)" volquake.tar.gz
      - uses: actions/upload-artifact@v4
        with: {name: volquake, path: volquake.tar.gz}

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix: {shard: [1, 2, 3]}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with: {repository: "${{ vars.VOLQUAKE_REPOSITORY }}", path: .volquake}
      - uses: actions/download-artifact@v4
        with: {name: volquake}
      # Build your driver's images here, and `docker save` them.
      - uses: ./.volquake/ci/github
        with:
          archive: volquake.tar.gz
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          # Add: --driver driver.yaml --install deploy/ --image images.tar
          args: --suite driver --gate driver

  verdict:
    needs: shard
    # A shard that died must fail this job, and not skip it.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {repository: "${{ vars.VOLQUAKE_REPOSITORY }}", path: .volquake}
      - uses: actions/download-artifact@v4
        with: {name: volquake}
      - uses: actions/download-artifact@v4
        with: {pattern: volquake-report-shard-*, path: shards}
      - uses: ./.volquake/ci/github
        with: {command: merge, args: shards, archive: volquake.tar.gz}
