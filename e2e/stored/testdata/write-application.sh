# Usage, from `make stored-state`: write-application.sh OUT.tar.gz
# Brings applications up, cuts the power, and packs what podinit has stored.
out=$1
# shellcheck source=common.sh
. "${0%/*}/common.sh"
# shellcheck source=application.sh
. "${0%/*}/application.sh"
set -e
unset PODINIT_NETWORK

mkdir -p image empty/etc
pack -C empty -cf image/empty.tar .
echo '{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": ['"$(digest image/empty.tar)"']}}' >image/config.json
echo '[{"Config": "config.json", "RepoTags": ["example.com/empty:1"], "Layers": ["empty.tar"]}]' >image/manifest.json
pack -C image -c . | podinit image import -

podinit apply --wait -n shop shop
podinit up -d notes
await podinit exec -n notes web -- test -s /boots
podinit exec -n shop client -- sh -c 'echo $DB_SERVICE_HOST' >/var/lib/address
cut_power "$out" var/lib/podinit var/lib/address
