# Usage, inside scripts/sandbox.sh: open.sh STATE.tar.gz
# Prints what podinit makes of the state, as after a reboot. It must print opened.txt.
state=$1
# shellcheck source=common.sh
. "${0%/*}/common.sh"
unpack "$state"

# A workload's pods have random names.
plain() { sed -E 's/\b(web|fn)-[0-9a-f]{10}-[a-z0-9]{5}/\1-POD/g; s/\b(shards|halfway)-([0-9])-[a-z0-9]{5}/\1-\2/g; s/ at [0-9T:-]+Z//; s/ after [0-9.]+m?s//'; }
show() { echo "\$ $1"; eval "$1" 2>&1 | plain; }
field() { grep -o "\"$1\": *\"[^\"]*\"" | cut -d'"' -f4 | xargs; }
columns() { tr -s ' ' | cut -d' ' -f"$1"; }
get() { await fs/bin/wget -qO- -Y off "$1" && fs/bin/wget -qO- -Y off "$1"; }
# reapply: applies a workload on the network that it has. Releases without namespaces had no shared one.
[ -d /var/lib/podinit/namespaces ] || network=--net=private
reapply() { podinit apply ${network:-} - 2>&1 | sed -E '/^configmap/d; s/ (configured|unchanged)$/ keeps its revision/'; }
# run COMMAND: runs the stored image, with the claim.
run() {
  echo "{volumes: [$volume, {name: data, persistentVolumeClaim: {claimName: data}}],
    apps: [{name: a, image: example.com/shop:stable, imagePullPolicy: Never, ${tools%]}, {name: data, mountPath: /data}], args: [${1:-}]}]}" | podinit run --rm -q -
}

show 'podinit ps -q | sort'
show 'podinit ps | grep -oE "^(done|failed|lost) .*(Succeeded|Failed \(exit 3\)|Lost)" | sed -E "s/ .* (Succ|Fail|Lost)/ \1/" | sort'

show 'podinit logs done; echo'
show 'podinit events done -o json | field type'
show 'podinit wait failed; echo $?'
show 'podinit why failed'
show 'podinit status failed -o json | field reason'
show 'podinit logs failed | wc -l; podinit logs --previous failed | sed -n "1p;\$p"'
show 'podinit metrics failed | grep "^podinit.*restarts"'

show 'podinit logs lost'
show 'ls /var/lib/cni/networks/podinit | grep ^10'
show 'podinit rm lost; ls /var/lib/cni/networks/podinit | grep -c ^10'

show 'podinit image ls | columns 1'
show 'run'
show 'run "sh, -c, \"cat /data/file /soft; ls /etc/gone /old; stat -c %u:%g:%a:%h /etc/low\"" 2>&1 | sort'
{ read -r uuid; read -r signature; } </var/lib/signature
signature=$(sed 's/+/%2B/g; s/=/%3D/g' <<<"$signature")
show 'appc "ask hmac/verify \"content=hello&uuid=$uuid&signature=$signature\" && echo genuine"'

show 'podinit wait shards; echo $?'
show 'podinit why shards'
show 'podinit logs shards'
show 'podinit events shards -o json | field type'
show 'podinit resume'
show 'podinit wait halfway >/dev/null; podinit status halfway -o json | grep -E "(completed|failed)Indexes" | xargs'
show 'podinit wait --for ready web; get http://127.0.0.1:8001/low'
show 'web two | reapply; fn | reapply; shards | podinit apply -; halfway | podinit apply -'
show 'podinit rollout history web | grep -owE "one|two"'
show 'podinit rollout undo --wait web >/dev/null; await sh -c "podinit logs web | grep -w one"; podinit rollout history web | grep -owE "one|two"'
show 'podinit wait --for ready fn; get http://127.0.0.1:8002/low'
show 'podinit stop web fn'
show 'podinit resume; podinit start web fn; podinit wait --for ready web; get http://127.0.0.1:8001/low; get http://127.0.0.1:8002/low'
show 'podinit stop web fn; podinit start done'

for id in fast libcontainer; do
  show "podinit-oci state $id | grep -E '\"(status|bundle|engine|team)\"' | xargs; podinit-oci delete $id"
done

show 'podinit gc >/dev/null; podinit image prune --all >/dev/null; cd /var/lib/podinit; find pods workloads images/*/ /run/podinit-oci -mindepth 1; cat claims/*/*/data/file; cd /run/pods'
