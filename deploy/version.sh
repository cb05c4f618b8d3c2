#!/bin/sh
# Prints the version to stamp: $VERSION, or else the chart's appVersion.
echo "${VERSION:-$(sed -n 's/^appVersion: //p' "$(dirname "$0")/helm/warren/Chart.yaml")}"
