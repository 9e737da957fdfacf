# Include this, set VOLQUAKE_REPOSITORY to Volquake's git URL, and put your driver in VOLQUAKE_ARGS.
# The shards run kind, so their runners must allow privileged containers.
variables:
  # Add: --driver driver.yaml --install deploy/ --image images.tar
  VOLQUAKE_ARGS: --suite driver --gate driver
  VOLQUAKE_PROVIDER: kind

volquake-build:
  image: rust:1.100-trixie
  needs: []
  script:
    - cargo install --locked --git "$VOLQUAKE_REPOSITORY" --root .volquake volquake
  artifacts:
    paths: [.volquake/bin/volquake]

volquake-shard:
  image: debian:trixie
  # Add the job that saves your driver's images.
  needs: [volquake-build]
  parallel: 3
  timeout: 90m
  before_script:
    - apt-get update -qq
    - apt-get install -qq --no-install-recommends docker.io docker-cli ca-certificates libssl3t64 iptables e2fsprogs xfsprogs
    # kind's API server listens on the daemon's loopback address, so the daemon runs here and not as a service.
    # Under cgroup v2 it can hand out controllers only from a cgroup that has no process of its own.
    - |
      if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
        mkdir -p /sys/fs/cgroup/job
        while read -r pid; do echo "$pid" >/sys/fs/cgroup/job/cgroup.procs || true; done </sys/fs/cgroup/cgroup.procs
        xargs printf '+%s ' </sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
      fi
    - mount --make-rshared /
    # The container's own root is an overlay, which cannot hold another.
    - dockerd --data-root "$CI_BUILDS_DIR/docker-$CI_CONCURRENT_ID" >dockerd.log 2>&1 &
    - timeout 60 sh -c 'until docker version >/dev/null 2>&1; do sleep 1; done' || { cat dockerd.log; exit 2; }
  script:
    # xargs reads quotes as a shell does, and expands nothing.
    - arguments=$(xargs --no-run-if-empty printf '%s\n' <<<"$VOLQUAKE_ARGS")
    - mapfile -t words < <(printf '%s' "$arguments")
    - >-
      .volquake/bin/volquake run --provider "$VOLQUAKE_PROVIDER" "${words[@]}"
      --shard "${CI_NODE_INDEX:-1}/$CI_NODE_TOTAL" --report-dir "volquake-shards/${CI_NODE_INDEX:-1}"
  # The merge judges the verdicts.
  allow_failure:
    exit_codes: [1, 3]
  artifacts:
    when: always
    paths: [volquake-shards]

volquake:
  image: rust:1.100-trixie
  needs: [volquake-build, volquake-shard]
  script:
    - .volquake/bin/volquake report merge volquake-shards
  artifacts:
    when: always
    expose_as: Volquake report
    paths: [volquake-report/]
    reports:
      junit: volquake-report/junit.xml
