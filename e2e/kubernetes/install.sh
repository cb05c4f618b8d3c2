#!/usr/bin/env bash
# Installs what `make deploy` runs. Needs Debian and micromamba.
# Helm, Kubernetes, etcd and Compose go to $WARREN_DEPLOY_TOOLS; what is there already is kept.
set -euo pipefail

tools=${WARREN_DEPLOY_TOOLS:-$HOME/.cache/warren-deploy}
packages=(buildah ca-certificates git iproute2 openssl systemd)

if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed) != "${#packages[@]}" ]]; then
  sudo=$([[ $EUID == 0 ]] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

if [[ ! -x $tools/bin/kube-apiserver ]]; then
  micromamba create -y -q -p "$tools" -c conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4.2 etcd=3 docker-compose=5
fi
