# In a VM: "boot" starts systemd, which runs this again to try --systemd-cgroup.
export PATH=/bin
if [ "$1" = boot ]; then
	units=/etc/systemd/system
	cp -a /files/system/. / && mkdir -p $units /run
	for target in sysinit basic shutdown; do echo '[Unit]' >$units/$target.target; done
	printf '[Unit]\nSuccessAction=exit-force\nFailureAction=exit-force\n[Service]\nExecStart=/bin/sh /files/systemd.sh\nStandardOutput=file:/tmp/out\n' >$units/check.service
	# The runtime takes systemd to have the root of the hierarchy, as it has on a host.
	echo $$ >/sys/fs/cgroup/cgroup.procs
	container=other unshare -pfm --mount-proc /lib/systemd/systemd --unit=check.service >/dev/null 2>&1
	exec cat /tmp/out
fi

set -e
mkdir /tmp/bundle && cd /tmp/bundle && ln -s /files/rootfs rootfs
oci() { /files/podinit-oci --systemd-cgroup "$@"; }
oci spec
sed -i 's/"terminal": true/"terminal": false/; s/"sh"/"sleep", "999"/; s/"linux": {/&"cgroupsPath": "machine.slice:box:one",/' config.json
oci run --detach one
scope=/sys/fs/cgroup/machine.slice/box-one.scope
oci update --memory 32m one
oci exec one true
oci pause one
echo "systemd: $(cat $scope/memory.max /run/systemd/transient/box-one.scope.d/*MemoryMax* $scope/cgroup.freeze | grep -v '^[#[]' | xargs)"
oci delete --force one
[ -e $scope ] || echo "systemd: the scope is gone"
