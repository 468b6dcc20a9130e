# Usage, inside scripts/sandbox.sh: upgrade.sh EARLIER-PODINIT
# Starts workloads with an earlier release, replaces the installed file, and prints what
# today's podinit makes of them. It must print upgraded.txt.
earlier=$1
# shellcheck source=common.sh
. "${0%/*}/common.sh"
install() { cp "$1" /run/tools/next && mv /run/tools/next /run/tools/podinit; }
show() { echo "\$ $1"; eval "$1"; }
field() { grep -m1 -o "\"$1\": *\"[^\"]*\"" | cut -d'"' -f4; }
get() { await fs/bin/wget -qO- -Y off "127.0.0.1:$1/word" && fs/bin/wget -qO- -Y off "127.0.0.1:$1/word"; }
# inits names the PID 1 of each pod, with its pid.
inits() { grep -al '^podinit.pod.' /proc/[0-9]*/cmdline 2>/dev/null | while read -r file; do echo "$file $(tr '\0' ' ' <"$file")"; done; }
controllers() { grep -al '^podinit.__controller.' /proc/[0-9]*/cmdline 2>/dev/null | wc -l; }
listener() { ss -Htlne "sport = :$1" | grep -o 'ino:[0-9]*'; }
pod() { podinit ps | awk -v name="$1" 'index($1, name "-") == 1 && / Running/ { print $1; exit }'; }

server() { echo "{rootfs: /run/pods/fs, name: a, command: [sh, -c, 'trap exit TERM; echo $1 | tee /tmp/word; httpd -f -p 8080 -h /tmp & wait']}"; }
# Each of these takes a name, and a word that its pods serve.
deployment() {
  echo "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $1}, spec: {selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b}}, spec: {containers: [$(server "$2")]}}}}"
}
service() {
  echo "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: $1}, spec: {template: {
    metadata: {annotations: {autoscaling.knative.dev/min-scale: '1'}}, spec: {containers: [$(server "$2")]}}}}"
}
job() {
  echo "{apiVersion: batch/v1, kind: Job, metadata: {name: $1}, spec: {completions: 2, parallelism: ${3:-1},
    template: {spec: {restartPolicy: Never, containers: [$(server "$2")]}}}}"
}
finished() {
  echo "{apiVersion: batch/v1, kind: Job, metadata: {name: finished},
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, rootfs: /run/pods/fs, command: ['true']}]}}}}"
}

install "$earlier"
finished | podinit run -q -
port=8000
for kind in deployment service job; do
  port=$((port + 1))
  $kind $kind one | podinit apply -p 127.0.0.1:$port:8080 - >/dev/null
  $kind fg$kind one >fg$kind.yaml
  { podinit run -q -p 127.0.0.1:$((port + 10)):8080 fg$kind.yaml >/dev/null 2>&1; echo $? >fg$kind.code; } &
done
# The first command that this one meets is stop, and the other is named by none.
for name in stopped resumed; do deployment $name one | podinit apply --wait - >/dev/null; done
for port in 8001 8002 8003 8011 8012 8013; do get $port >/dev/null; done
install "$FILES/podinit"
podinit stop stopped
inits >before

detached='deployment service job' attached='fgdeployment fgservice fgjob'
show 'podinit ps | awk "\$2 ~ /^(Deployment|Service|Job)\$/ { print \$1, \$4 }"'
show 'for name in $detached $attached; do podinit logs $name | grep -ow one; podinit exec $(pod $name) -- cat /tmp/word; done | xargs'
socket=$(listener 8001)
show 'podinit status deployment >/dev/null; podinit resume; [ "$(listener 8001)" = "$socket" ] && echo the same socket'
show 'podinit scale fgdeployment 2'
show 'for name in $detached; do podinit wait --for ready $name && podinit status $name -o json | field kind; done | xargs'
show 'for port in 8001 8002 8003 8011 8012 8013; do get $port; done | xargs'
show 'inits | diff before - && wc -l <before; controllers'
show 'podinit ps | awk "\$2 ~ /^(Deployment|Service|Job)\$/ { print \$1, \$4 }"'
show 'podinit status $(pod deployment) -o json | field podinitVersion'
show 'podinit scale deployment 2; finished | podinit apply -'
show 'deployment resumed one | podinit apply --net private -; deployment deployment one | podinit apply --dry-run -'
show 'job job one 2 | podinit apply -; job job two 2 | podinit apply - 2>&1 | grep -o "cannot change"'
show 'for kind in deployment service; do $kind $kind two | podinit apply --wait - | sed -n 1p; done'
show 'for port in 8001 8002; do get $port; done | xargs'
show 'deployment deployment one | podinit apply -; podinit rollout history deployment | wc -l'
show 'podinit stop $detached $attached resumed; echo $?; wait; cat fg*.code | xargs; inits | wc -l'
