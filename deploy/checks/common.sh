# shellcheck shell=bash
# What the checks share. Each starts in an empty folder, whose *.log files are shown if it fails.

# With -a, functions and variables reach what `offline` runs.
set -aeuo pipefail

fail() {
  echo "failed: $*" >&2
  exit 1
}

# expect WHAT WANTED GOT
expect() {
  [ "$2" = "$3" ] || fail "$1: wanted '$2', got '$3'"
  echo "ok: $1"
}

# eventually WHAT COMMAND...
eventually() {
  local deadline=$((SECONDS + 90)) output
  until output=$("${@:2}" 2>&1); do
    [ "$SECONDS" -lt "$deadline" ] || fail "$1: $output"
    sleep 0.3
  done
  echo "ok: $1"
}

# Runs a command or a function with a loopback of its own, where every port is free, and no other network.
offline() {
  unshare --net bash -euo pipefail -c 'ip link set lo up && "$@"' offline "$@"
}

# Makes ./root, a bare Debian with the package in it as /hubline.deb.
make_root() {
  cp -a "$CACHE/debian" root
  cp /etc/resolv.conf /etc/hosts root/etc/
  mount -t proc proc root/proc
  mv "$("$DEPLOY/debian/build" "$HUBLINE" . 2>build.log)" root/hubline.deb
  in_root apt-get update -qq
}

in_root() {
  TMPDIR=/tmp DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 chroot root "$@"
}

# start_demo HUBLINE...
start_demo() {
  "$@" demo >demo.log 2>&1 &
  eventually "the demo starts" grep -q 'Bearer' demo.log
}

# Follows the demo's own instructions, until the parcel that it names has a scan.
try_demo() {
  start_demo "$@"
  eventually "the demo tracks a scanned parcel" demo_parcel_is_scanned
  expect "the demo's board names its hub" HUB-FRA-01 \
    "$(curl -fsS "$(demo_url HUB-FRA-01)" | grep -o HUB-FRA-01 | sort -u)"
}

demo_url() {
  grep -o "$1 *http://[0-9.:]*" demo.log | grep -o 'http.*'
}

demo_parcel_is_scanned() {
  local key url
  read -r key url < <(sed -n "s/.*Bearer \(.*\)' /\1 /p" demo.log)
  curl -fsS -H "Authorization: Bearer $key" "$url" | jq -e 'any(.events[]; .device_id == "inbound-1")'
}
