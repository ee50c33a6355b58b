#!/bin/sh
# Installs the system packages that a make target needs and the machine lacks.
# usage: system_packages.sh build|test|browser|monitoring|arm|emulator|wheel|format|tidy|bench|fuzz
set -eu

case $1 in
  build) wanted="g++ git pkg-config python3 python3-dev python3-venv libsqlite3-dev zlib1g-dev
                 libsimdjson-dev libfmt-dev libcli11-dev nlohmann-json3-dev libpcre2-dev
                 libutf8proc-dev libucx-dev libxxhash-dev libboost-math-dev libarchive-dev
                 libisal-dev" ;;
  test) wanted="libgtest-dev libgmock-dev liblttng-ust-dev ocl-icd-opencl-dev pocl-opencl-icd
                iproute2 zsh ccache mold" ;;
  browser) wanted="chromium" ;;
  monitoring) wanted="prometheus prometheus-node-exporter tmux" ;;
  arm) wanted="qemu-user"
       [ "$(uname -m)" = aarch64 ] || wanted="$wanted g++-aarch64-linux-gnu" ;;
  emulator) wanted="qemu-user" ;;
  wheel) wanted="debian-archive-keyring dpkg-dev xz-utils" ;;
  format) wanted="clang-format-22" ;;
  tidy) wanted="clang-tidy-22" ;;
  bench) wanted="lttng-tools ucx-utils" ;;
  fuzz) wanted="clang-22 libclang-rt-22-dev" ;;
  *) echo "usage: $0 build|test|browser|monitoring|arm|emulator|wheel|format|tidy|bench|fuzz" >&2; exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
  [ -z "${STEPWATCH_HAVE_PACKAGES:-}" ] || exit 0
  # shellcheck disable=SC2086
  echo "This is not Debian or Ubuntu. Install what these packages hold there:" $wanted >&2
  echo "Then run make again with STEPWATCH_HAVE_PACKAGES=1." >&2
  exit 1
fi

missing=
for package in $wanted; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] && [ -z "${STEPWATCH_HAVE_PACKAGES:-}" ] || exit 0

echo "Installing missing system packages:$missing"
as_root=
if [ "$(id -u)" != 0 ]; then
  as_root=sudo
  command -v sudo >/dev/null || { echo "As root, run: apt-get install$missing" >&2; exit 1; }
fi
# One unreachable source among several should not stop the installation.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
