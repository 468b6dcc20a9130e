# Sourced after lab.sh, for the tests of a namespace's network. $AS is empty, or "user" after asUser.
ln -f files/peer fs/bin/peer
mkdir app

# spec [FIELDS [CONTAINER-FIELDS]]: a pod that says who it is. It is ready until /tmp/unready appears.
spec() {
  echo "{terminationGracePeriodSeconds: 5, ${1:-} containers: [{name: app, image: fs, command: [peer, peer, identify, now],
    ports: [{name: http, containerPort: 8080}, {name: sql, containerPort: 5432}], ${2:-}
    readinessProbe: {httpGet: {port: 8080}, periodSeconds: 0.2, timeoutSeconds: 60, failureThreshold: 1}}]}"
}

# Each of these writes an object to app/. A pod's label is its name.
lone() { echo "{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: $(spec "${2:-}")}" >"app/$1.yaml"; }
workload() { # KIND NAME [FIELDS [CONTAINER-FIELDS]]
  echo "{apiVersion: apps/v1, kind: $1, metadata: {name: $2}, spec: {${3:-} selector: {matchLabels: {app: $2}},
    template: {metadata: {labels: {app: $2}}, spec: $(spec "" "${4:-}")}}}" >"app/$2.yaml"
}
service() { echo "{apiVersion: v1, kind: Service, metadata: {name: $1}, spec: {$2}}" >"app/service-$1.yaml"; }
policy() {
  echo "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: $1}, spec: {$2}}" >"app/policy-$1.yaml"
}
PORTS='ports: [{name: web, port: 80, targetPort: http}, {name: store, port: 5432}, {name: other, port: 7000},
  {name: datagrams, port: 7000, protocol: UDP}]'

p() { $AS podinit "$@"; }
from() { p exec "$1" -- peer peer "${@:2}"; }
address() { p exec "$1" -- hostname -i; }
variable() { p exec "$1" -- sh -c "echo \$$2"; }

# named POD...: a filter that puts these pods' names for their addresses, and hides the suffixes of other pods' names.
named() {
  local script='s/-[0-9a-f]{10}-[a-z0-9]{5}/-*/g' pod
  for pod; do script+=";s/$(address "$pod" </dev/null)\b/<$pod>/g"; done
  sed -E "$script"
}
answers() { from "$1" reach "$2" | grep -q "$3"; }

controller() { pids "podinit.__controller" | head -1; }
no_controller() { [ -z "$(pids 'podinit.__')" ]; }
finish() {
  p down "$@" >log 2>&1 || cat log
  await no_controller
  await not pasta_runs
  remains
}

# sorted: a filter for two names whose order was that of their addresses.
sorted() { sed -E 's/<db-1> <db-0>/<db-0> <db-1>/'; }
