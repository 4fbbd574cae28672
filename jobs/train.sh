#!/bin/sh
# Needs RAY_API_SERVER_ADDRESS and RAY_AUTH_TOKEN. Further arguments go to raypad, and win over the config.
cd "$(dirname "$0")/.." || exit
exec ray job submit --runtime-env jobs/runtime-env.yaml -- python -m raypad.train --config baseline1.yaml "$@"
