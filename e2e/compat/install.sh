#!/usr/bin/env bash
# Installs the client libraries that `make compat` runs. Needs Debian, micromamba and npm.
# Python and Node.js packages go to $WARREN_COMPAT_TOOLS; what is there already is kept.
set -euo pipefail

tools=${WARREN_COMPAT_TOOLS:-$HOME/.cache/warren-compat}
mkdir -p "$tools"

if [[ ! -f /usr/share/java/amqp-client.jar ]] || ! command -v javac >/dev/null; then
  sudo=$([[ $EUID == 0 ]] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends default-jdk-headless librabbitmq-client-java libslf4j-java
fi

# Debian's Celery is too old for quorum queues.
if [[ ! -x $tools/python/bin/celery ]]; then
  micromamba create -y -q -p "$tools/python" -c conda-forge python=3.12 celery=5.6 pika=1
fi

if [[ ! -d $tools/node_modules/amqplib ]]; then
  npm install --prefix "$tools" --no-save --no-audit --no-fund --ignore-scripts amqplib@2
fi
