#!/usr/bin/env bash
# Installs the browser that `make browser` drives. Needs Debian.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  sudo=$([[ $EUID == 0 ]] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core
fi
