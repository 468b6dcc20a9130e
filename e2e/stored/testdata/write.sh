# Usage, from `make stored-state`: write.sh OUT.tar.gz
# Uses podinit for a while, cuts the power, and packs what it has stored.
out=$1
# shellcheck source=common.sh
. "${0%/*}/common.sh"
set -e

# Two layers, with each thing that overlayfs needs to be told.
mkdir -p low/etc low/old low/usr high/etc high/old image aci/rootfs
echo gone | tee low/etc/gone >low/old/gone
echo low >low/etc/low
ln low/etc/low low/etc/hard
ln -s etc/low low/soft
chown 101:102 low/etc/low
chmod 4750 low/etc/low
touch high/etc/.wh.gone high/old/.wh..wh..opq
echo high >high/old/high
for layer in low high; do pack -C $layer -cf image/$layer.tar .; done
echo '{"os": "linux", "architecture": "amd64", "config": {"Env": ["FROM=image"], "WorkingDir": "/etc", "Cmd": ["/bin/sh", "-c", "echo $FROM $PWD"]},
  "rootfs": {"type": "layers", "diff_ids": ['"$(digest image/low.tar), $(digest image/high.tar)"']}}' >image/config.json
echo '[{"Config": "config.json", "RepoTags": ["example.com/shop:1", "example.com/shop:stable"], "Layers": ["low.tar", "high.tar"]}]' >image/manifest.json
echo '{"acKind": "ImageManifest", "acVersion": "0.8.11", "name": "example.com/old", "labels": [{"name": "version", "value": "2"}],
  "app": {"exec": ["/bin/sh", "/bin/script"], "user": "0", "group": "0"}}' >aci/manifest
pack -C image -c . | podinit image import -
pack -C aci -c manifest rootfs | podinit image import -

claim="volumes: [$volume, {name: data, persistentVolumeClaim: {claimName: data}}]"
podinit run -q - <<END
name: done
$claim
apps: [{name: a, ${app%]}, {name: data, mountPath: /data}], command: [sh, -c, 'echo kept >/data/file; echo out; sleep .1; echo err >&2; sleep .1; printf unended']}]
END
echo 'records: {maxAppLogBytes: 64Ki}' >small.yaml
podinit run -q --config small.yaml - >/dev/null <<END || true
name: failed
volumes: [$volume]
groups:
- name: g
  members: [{name: a, $app, onFailure: restart, command: [sh, -c, 'seq 500; echo no database >/dev/termination-log; exit 3']}]
END
appc 'ask uuid; echo; ask hmac/sign content=hello; echo' >/var/lib/signature

podinit run -d --net bridge -p 8000:8080 - <<END
{name: lost, volumes: [$volume], apps: [{name: a, $app, env: {WORD: alive}, $idle}]}
END
for word in one two; do
  web $word | podinit apply --wait -p 127.0.0.1:8001:8080 -
done
fn | podinit apply --wait -p 127.0.0.1:8002:8080 -
shards | podinit run -q - || true
halfway | podinit apply -
await sh -c 'podinit logs halfway | grep "part 1" && podinit logs lost | grep alive'
await sh -c '[ "$(podinit ps | grep -c "^web-.* Running")" = 1 ]'
podinit ps | awk '/^web-/ && !/ Running/ { print $1 }' | xargs podinit rm

podinit-oci spec
sed -i 's/"terminal": true/"terminal": false/; s/"rootfs"/"fs"/; s/"sh"/"sleep", "1000"/; s/"hostname"/"annotations": {"team": "a"}, &/' config.json
for engine in fast libcontainer; do podinit-oci --engine $engine run -d $engine </dev/null >/dev/null 2>&1; done

cut_power "$out" var/lib/podinit var/lib/cni var/lib/signature run/podinit-oci
