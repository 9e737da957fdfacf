# shellcheck shell=bash
# Shared by the scripts of this folder.
set -euo pipefail

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$repository/target}")
export PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
export VOLQUAKE_CACHE=${VOLQUAKE_CACHE:-/var/cache/volquake}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env env "PATH=$PATH" "$@"; fi
}

# Installs the packages that are missing.
install_packages() {
    local package missing=()
    for package; do
        dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    # Volquake fetches containerd from the same package lists.
    if [ ${#missing[@]} -gt 0 ] || [ -z "$(apt-cache policy containerd 2>/dev/null)" ]; then
        as_root apt-get update -qq || echo "warning: some package lists could not be updated" >&2
    fi
    [ ${#missing[@]} = 0 ] || as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

install_basics() {
    install_packages build-essential pkg-config libssl-dev ca-certificates iproute2 nftables iptables e2fsprogs xfsprogs libseccomp2
}

# Prints the release's name and the mirror that APT uses for it.
distribution() {
    local suite
    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # APT expands it.
    echo "$suite" "$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" 'Component: main' | sed -n 1p)"
}

# unpack_trixie FOLDER PACKAGE...: unpacks packages of Debian 13, checked against its signed index, and installs nothing.
unpack_trixie() {
    local folder=$1 mirror lists package
    shift
    read -r _ mirror <<<"$(distribution)"
    grep -qx ID=debian /etc/os-release || mirror=${DEBIAN_MIRROR:?on Ubuntu, set it to the address of a Debian mirror}
    lists=$(mktemp -d)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$lists/sources.list"
    mkdir -p "$lists"/{state/partial,parts} "$folder"
    local options=(-qq -o "Dir::Etc::SourceList=$lists/sources.list" -o "Dir::Etc::SourceParts=$lists/parts" -o "Dir::State::Lists=$lists/state"
        -o "Dir::Cache=$lists" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=root)
    apt-get "${options[@]}" update
    (cd "$lists" && apt-get "${options[@]}" download "$@")
    for package in "$lists"/*.deb; do dpkg-deb -x "$package" "$folder"; done
    rm -r --one-file-system "$lists"
}

install_test_tools() {
    install_basics
    install_packages qemu-system-x86 openssh-client mmdebstrap python3-junitparser
    command -v chromedriver >/dev/null || install_packages chromium chromium-driver
}

# Builds as the user, and runs the tests as root. Arguments go to the test programs.
cargo_test() {
    local runner=${TEST_WRAPPER:-env}
    [ "$(id -u)" = 0 ] || runner="sudo --preserve-env $runner"
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$runner cargo test --workspace --locked "$@"
}

# kind_image VOLQUAKE: prints the node image that VOLQUAKE_KIND_IMAGE names, or else one that it builds.
kind_image() {
    as_root "$repository/ci/kind-node/build" fetch "$1" >&2 || return
    if [ -n "${VOLQUAKE_KIND_IMAGE:-}" ]; then
        echo "$VOLQUAKE_KIND_IMAGE"
    else
        "$repository/ci/with-docker" "$repository/ci/kind-node/build"
    fi
}

# provider_tests FILTER [OPTION...]: runs the ignored tests of kind and of VMs whose names start with FILTER.
provider_tests() {
    local filter=$1 image
    shift
    cargo_test --test command -- --ignored --test-threads=1 "vm::$filter" "$@"
    image=$(kind_image "$target/debug/volquake")
    VOLQUAKE_KIND_IMAGE=$image TEST_WRAPPER=$repository/ci/with-docker \
        cargo_test --test command -- --ignored --test-threads=1 "kind::$filter" "$@"
}

# Prints the path of a release build, or of the one that VOLQUAKE_COMMAND names.
release_build() {
    [ -n "${VOLQUAKE_COMMAND:-}" ] || cargo build --release --locked --manifest-path "$repository/Cargo.toml" >&2 || return
    echo "${VOLQUAKE_COMMAND:-$target/release/volquake}"
}

# Prints the time since a moment that was taken from EPOCHREALTIME, in microseconds.
seconds_since() {
    local tenths=$(((${EPOCHREALTIME/[.,]/} - $1) / 100000))
    echo "$((tenths / 10)).$((tenths % 10)) s"
}
