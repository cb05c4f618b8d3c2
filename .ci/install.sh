#!/usr/bin/env bash
# Installs what .ci/run needs. What is there already is kept.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v make gcc nft ip mkfs.ext4 | wc -l | grep -qx 5; then
  sudo=$([[ $EUID == 0 ]] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends make gcc libc6-dev nftables iproute2 e2fsprogs
fi

lint=$HOME/.cache/warren-lint
if [[ ! -x $lint/bin/golangci-lint ]]; then
  micromamba create -y -q -p "$lint" -c conda-forge golangci-lint=2.12
fi

go mod download
for script in e2e/*/install.sh; do
  "$script"
done
