#!/bin/sh
# usage: build.sh OUTPUT [FLAG...]
# Builds the static binary that the archives, the .deb and the image hold. The flags go to go build.
set -eu

deploy=$(dirname "$0")
output=$1
shift
CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$("$deploy/version.sh")" \
  -o "$output" "$@" github.com/warrenmq/warren/cmd/warren
