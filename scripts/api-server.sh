#!/bin/bash
# Usage: sandbox.sh api-server.sh TEST-BINARY [FLAG...]
#
# Starts a Kubernetes API server, and runs the tests of manifest/apiserver against it.
# `make record-api-server` calls it, with kube-apiserver and etcd on PATH.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "${0##*/} runs only under sandbox.sh" >&2; exit 1; }
top=$(dirname "$(readlink -f "$0")")/..

# Without its feature gate, the server would drop a field unchecked, and so seem to accept any value in it.
gates=ContainerStopSignals=true,EnvFiles=true,HostnameOverride=true,ImageVolume=true
"$top/scripts/kubelet/daemon.sh" api-server --feature-gates $gates >"$W/api-server.log" 2>&1 &
for _ in $(seq 300); do [ -e "$W/kubeconfig" ] || sleep .1; done

cd "$top/manifest/apiserver"
"$@" -test.v -test.run AgainstAServer -server "$W"
