#!/bin/bash
# check-installed.sh CHECK ARG...: the half of check.sh that runs in the sandbox.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "run this by check.sh" >&2 && exit 2; }
unset PODINIT_ROOT
export PODINIT_NETWORK=private HOME=$W/home
mkdir "$HOME"
cd "$HOME"
IFS=: read -ra hidden <<<"$HIDDEN"
for dir in "${hidden[@]}"; do mount -t tmpfs hidden "$dir"; done

fail() { echo "FAIL: $*" >&2 && exit 1; }

# expect CODE TEXT COMMAND...: the command must exit so, and print that.
expect() {
	local code=0 output
	output=$("${@:3}" 2>&1 </dev/null) || code=$?
	[[ $code = "$1" && $output = *"$2"* ]] || fail "${*:3}: wanted exit $1 and '$2', got exit $code and:"$'\n'"$(tail -c 4000 <<<"$output")"
}

runs_demo() { # EXAMPLES
	expect 0 "(commit $COMMIT, linux/" podinit version
	expect 3 'worker gave up after 2 restarts' podinit run "$1/demo.yaml"
}

# cover DIR...: what is written there from now on goes when the sandbox does.
cover() {
	local dir layer
	for dir; do
		layer=$(mktemp -d -p /var/cache)
		mkdir "$layer"/{upper,work}
		mount -t overlay -o "lowerdir=$dir,upperdir=$layer/upper,workdir=$layer/work" overlay "$dir"
	done
}

has_manual() { # PREFIX
	local page=$1/share/man/man1/podinit.1.gz text command flag
	expect 0 '' mandoc -T lint -W warning "$page"
	cmp "$page" "$1/share/man/man1/podinit-oci.1.gz"
	text=$(mandoc -T ascii -O width=999 "$page" | sed 's/.\x08//g')
	expect 0 run podinit __complete ''
	for command in $(podinit __complete '' | grep -vx help); do
		[[ $text = *"   podinit $command"* ]] || fail "the man page lacks $command"
		for flag in $(podinit __complete "$command" -- | grep -vx -- --help); do
			[[ $text = *" $flag"* ]] || fail "the man page lacks $command $flag"
		done
	done
}

# types KEYS SHELL: type a line at a new shell on a terminal.
types() { printf '%b\nexit\n' "$1" | TERM=vt100 timeout 60 script -qec "$2" /dev/null | tr -d '\0'; }

# Each shell must find the file by itself, and complete on the first Tab.
completes() { # PREFIX
	export XDG_DATA_DIRS=$1/share:/usr/share
	echo '. /usr/share/bash-completion/bash_completion' >.bashrc
	echo 'autoload -U compinit && compinit -u' >.zshrc
	[[ $1 = /usr || $1 = /usr/local ]] || sed -i "1i fpath+=$1/share/zsh/site-functions" .zshrc
	echo 'apps: [{name: napper, command: [sleep, "600"]}]' >sleepy.yaml
	podinit run -d sleepy.yaml >/dev/null
	for shell in 'bash -i' 'zsh -d -i'; do
		expect 0 '"runtimeSpec"' types 'podinit vers\t--outp\tjson' "$shell"
		expect 0 napper types 'podinit plan slee\t' "$shell"
		expect 0 napper types 'podinit status slee\t\t\t' "$shell"
	done
	expect 0 version fish -c 'complete -C "podinit vers"'
	expect 0 --output fish -c 'complete -C "podinit version --outp"'
	expect 0 sleepy.yaml fish -c 'complete -C "podinit plan slee"'
	expect 0 sleepy/napper fish -c 'complete -C "podinit logs sleepy/"'
	podinit stop sleepy >/dev/null
}

is_installed() { # PREFIX
	PATH=$1/bin:$PATH
	expect 0 "$1/bin/podinit" command -v podinit
	runs_demo "$1/share/doc/podinit/examples"
	expect 3 'worker gave up' podinit run --engine libcontainer "$1/share/doc/podinit/examples/demo.yaml"
	expect 0 "$1/bin/podinit" readlink -f "$1/bin/podinit-oci"
	expect 0 "ExecStart=$1/bin/podinit " cat "$1/lib/systemd/system/podinit@.service"
	expect 0 "ExecReload=$1/bin/podinit reload" cat "$1/lib/systemd/user/podinit@.service"
	expect 0 "ExecStart=$1/bin/podinit resume" cat "$1/lib/systemd/system/podinit-resume.service"
	expect 0 "ExecStart=$1/bin/podinit resume" cat "$1/lib/systemd/user/podinit-resume.service"
	has_manual "$1"
	completes "$1"
}

is_gone() {
	local left
	left=$(find /var/cache/*/upper -name '*podinit*')
	[ -z "$left" ] || fail "removing the package left $left"
}

# Fedora's and Alpine's zsh look there, and Debian's does not.
use_site_functions() {
	FPATH=/usr/share/zsh/site-functions:$(zsh -fc 'echo $FPATH')
	export FPATH
}

check_install() { is_installed "$1"; }

check_tarball() {
	cover /usr
	tar -xzf "$1" -C /usr/local --strip-components=1 --no-overwrite-dir --keep-directory-symlink
	is_installed /usr/local
}

# The sandbox's /var/lib is empty, so each package manager starts a database of its own.
check_deb() {
	cover /usr
	mkdir -p /var/lib/dpkg/{info,updates}
	: >/var/lib/dpkg/status
	expect 0 'Setting up podinit' dpkg --path-include='*' -i "$1"
	[ -z "$(dpkg --verify podinit 2>&1)$(dpkg --audit 2>&1)" ] || fail "dpkg: $(dpkg --verify podinit 2>&1; dpkg --audit 2>&1)"
	is_installed /usr
	expect 0 'Removing podinit' dpkg -r podinit
	is_gone
}

check_rpm() {
	cover /usr
	local rpm=(rpm --dbpath /var/lib/rpm)
	expect 0 'digests OK' "${rpm[@]}" -K "$1"
	expect 0 '' "${rpm[@]}" -i --force-debian "$1"
	expect 0 '' "${rpm[@]}" -V podinit
	use_site_functions
	is_installed /usr
	expect 0 '' "${rpm[@]}" -e --force-debian podinit
	is_gone
}

# Debian has no apk, so this checks the files and not the package manager's view of them.
check_apk() {
	cover /usr
	local tar=(tar -zf "$1" --warning=no-unknown-keyword)
	"${tar[@]}" -xO .PKGINFO >info
	! grep -vE '^[a-z]+ = .' info || fail ".PKGINFO has lines that are not fields"
	grep -qE '^pkgver = [0-9.]+(_(alpha|beta|pre|rc|git)[0-9]*)*-r0$' info || fail "apk would refuse $(grep ^pkgver info)"
	"${tar[@]}" -x -C / --no-overwrite-dir usr
	use_site_functions
	is_installed /usr
}

# bundle SED-SCRIPT: the example bundle, running a command that shows its seccomp mode.
bundle() {
	rm -f config.json
	podinit oci spec
	sed -i -e 's/"terminal": true/"terminal": false/; s|"sh"$|"grep", "Seccomp:", "/proc/self/status"|' \
		-e 's/"linux": {/&"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["acct"], "action": "SCMP_ACT_ERRNO"}]},/' \
		-e "${1:-}" config.json
}

check_go_install() { # BINARY EXAMPLES ROOTFS
	PATH=${1%/*}:$PATH
	expect 0 'dynamically linked' file "$1"
	[[ $(ldd "$1") != *libseccomp* ]] || fail "a build with no tags needs libseccomp"
	runs_demo "$2"
	expect 125 '--engine libcontainer needs' podinit run --engine libcontainer "$2/demo.yaml"
	expect 125 'needs shared libraries' podinit initramfs "$2/vm/pod.yaml" --image "busybox=$3" --out initramfs

	cp -a "$3" rootfs
	bundle
	expect 0 $'Seccomp:\t2' podinit oci run fast
	expect 1 'needs libseccomp' podinit oci --engine libcontainer run other
	bundle 's|"linux": {|"annotations": {"podinit/spec": "restartPolicy: OnFailure"}, &|'
	expect 1 'needs the static binary' podinit oci run supervised

	cat >probed.yaml <<'END'
exitPolicy: onAny
activeDeadlineSeconds: 60
apps:
  - name: web
    command: [busybox, httpd, -f, -p, "8080", -h, /etc]
    startupProbe: {tcpSocket: {host: localhost, port: 8080}, periodSeconds: 0.1, failureThreshold: 600}
    readinessProbe: {httpGet: {host: localhost, port: 8080, path: /passwd}}
  - name: idle
    command: [sleep, "600"]
    readinessProbe: {exec: {command: ["true"]}}
  - name: client
    after: [web, idle]
    command: [sh, -c, 'echo $(grep Seccomp: /proc/self/status) $(getent hosts registry.test)']
END
	# The sandbox's resolv.conf names this server.
	dnsmasq --conf-file=/dev/null --no-resolv --listen-address=127.0.0.1 --bind-interfaces --host-record=registry.test,127.0.0.7 --local=/test/
	expect 0 'Seccomp: 2 127.0.0.7 registry.test' podinit run --net host probed.yaml
	for resolver in go cgo; do
		expect 125 '127.0.0.7:443' env -u HTTPS_PROXY -u https_proxy GODEBUG=netdns=$resolver podinit image pull registry.test/absent:1
	done
}

check_image() { # ARCHIVE ROOTFS EXAMPLES ARCHES
	local arch name
	for arch in $4; do
		expect 0 "$arch $COMMIT" skopeo --override-arch "$arch" inspect --format '{{.Architecture}} {{index .Labels "org.opencontainers.image.revision"}}' "oci-archive:$1"
	done
	cat >containers.conf <<'END'
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
END
	export CONTAINERS_CONF=$PWD/containers.conf
	name=$(podman load -q -i "$1" | sed -n 's/^Loaded image.*: //p')
	expect 0 "(commit $COMMIT," podman run --rm --network none --pull never "$name" version
	cp -a "$2" rootfs
	# A container's own limit is its engine's to set.
	grep -v resources: "$3/demo.yaml" >pod.yaml
	cat >Containerfile <<END
FROM scratch
COPY rootfs /
COPY --from=$name /podinit /usr/bin/podinit
COPY pod.yaml /
ENTRYPOINT ["podinit", "run", "/pod.yaml"]
END
	expect 0 '' podman build -q --network none --pull-never -t app .
	expect 3 'worker gave up after 2 restarts' podman run --rm --network none --pull never app
	sed -i 's, /podinit , /podinit-core ,' Containerfile
	expect 0 '' podman build -q --network none --pull-never -t small .
	expect 3 'worker gave up after 2 restarts' podman run --rm --network none --pull never small
	expect 125 'needs the full podinit' podman run --rm --network none --pull never --entrypoint podinit small image pull redis
}

"check_${1/-/_}" "${@:2}"
