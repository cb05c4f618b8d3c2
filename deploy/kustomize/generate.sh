#!/usr/bin/env bash
# Prints warren.yaml: the chart with its defaults, and without the Secret.
set -euo pipefail

cat <<'TEXT'
# Generated from deploy/helm/warren by `make manifests`. Change it with kustomize, not by hand.
# The pods need one Secret, which is made once:
#
#   kubectl create secret generic warren --from-literal=cluster-secret="$(openssl rand -hex 32)" --from-literal=password="$(openssl rand -hex 16)"
#
TEXT
helm template warren "$(dirname "$0")/../helm/warren" --set auth.existingSecret=warren | grep -v -e '^# Source: ' -e '^$'
