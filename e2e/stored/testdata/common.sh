# Sourced inside scripts/sandbox.sh, whose empty /var/lib and /run keep the
# machine's own paths out of what is stored. $FILES has podinit and a rootfs.
set -u
exec 2>&1
mkdir /run/pods /run/tools
cp "$FILES/podinit" /run/tools/
ln -s podinit /run/tools/podinit-oci
cp -a "$FILES/rootfs" /run/pods/fs
export PATH=/run/tools:/usr/sbin:/usr/bin:/sbin:/bin PODINIT_NETWORK=private
unset PODINIT_ROOT
cd /run/pods || exit

await() { until "$@" >/dev/null 2>&1; do sleep .02; done; }
pack() { tar --sort=name --numeric-owner --xattrs --xattrs-include='*' "$@"; }
unpack() { tar -C / --numeric-owner --xattrs --xattrs-include='*' -xpzf "$1"; }
digest() { echo "\"sha256:$(sha256sum <"$1" | cut -c-64)\""; }

# cut_power ARCHIVE PATH...: packs the paths as they are, and lets nothing clear up. In the sandbox's pid namespace,
# whatever else runs was started by this script.
cut_power() {
  local dir pids=()
  for dir in /proc/[0-9]*; do
    case ${dir##*/} in 1 | $$) ;; *) pids+=("${dir##*/}") ;; esac
  done
  kill -STOP "${pids[@]}" 2>/dev/null || true
  pack -C / -czf "$@"
  kill -KILL "${pids[@]}" 2>/dev/null || true
}

# The stored image has no programs, so that it is small.
tools='volumeMounts: [{name: bin, mountPath: /bin}]'
volume='{name: bin, hostPath: {path: /run/pods/fs/bin}}'

# appc SCRIPT: runs it in an appc pod, where `ask PATH FORM` asks the metadata service.
appc() {
  echo 'ask() { wget -qO- ${2:+--post-data "$2"} $AC_METADATA_URL/acMetadata/v1/pod/$1; }; '"$1" >fs/bin/script
  echo '{"acKind": "PodManifest", "acVersion": "0.8.11", "volumes": [{"name": "bin", "kind": "host", "source": "/run/pods/fs/bin"}],
    "apps": [{"name": "a", "image": {"name": "example.com/old"}, "mounts": [{"volume": "bin", "path": "/bin"}]}]}' >appc.json
  podinit run --rm -q appc.json
}

# These print the manifests of the stored workloads, so that open.sh can apply them again.
app="image: example.com/shop:1, $tools"
idle="command: [sh, -c, 'trap exit TERM; echo \$WORD; httpd -f -p 8080 -h /etc & wait']"
# web WORD
web() {
  cat <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {kubernetes.io/change-cause: $1}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {volumes: [$volume], containers: [{name: a, $app, envFrom: [{configMapRef: {name: c}}], $idle}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {WORD: $1}}
END
}
fn() {
  cat <<END
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: fn}
spec:
  template:
    metadata: {annotations: {autoscaling.knative.dev/min-scale: "1", podinit/freeze-after: never}}
    spec: {volumes: [$volume], containers: [{$app, $idle}]}
END
}
# job NAME SCRIPT
job() {
  echo "{apiVersion: batch/v1, kind: Job, metadata: {name: $1}, spec: {completions: 3, completionMode: Indexed, backoffLimitPerIndex: 0, template: {spec: {
    restartPolicy: Never, volumes: [$volume], containers: [{name: a, $app, command: [sh, -c, 'i=\$JOB_COMPLETION_INDEX; $2']}]}}}}"
}
shards() { job shards 'echo shard $i; [ $i != 1 ] || exit 65'; }
halfway() { job halfway 'echo part $i; [ $i != 1 ] || sleep 1000'; }
