#!/bin/bash
# check.sh [CHECK...]: build podinit from a clone of HEAD in each way that a user may get it, and
# have check-installed.sh try the result in a sandbox, where the clone and the checkout are hidden.
# The checks are below; the default is all. Nothing is installed on this machine.
set -euo pipefail
all="install go-install image tarball deb rpm apk reproducible"
project=$(dirname "$(dirname "$(readlink -f "$0")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
clone=$work/clone
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
unset MAKEFLAGS MAKELEVEL DESTDIR

fail() { echo "FAIL: $*" >&2 && exit 1; }

quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && fail "$*"; }; }

clone_to() {
	quietly git clone --depth 1 "file://$project" "$1"
	# Tools and Debian's packages need not be fetched again.
	mkdir "$1/.cache"
	for kept in "$project"/.cache/{nfpm-*,foreign-*[0-9]}; do
		[ ! -d "$kept" ] || cp -a "$kept" "$1/.cache"
	done
}

try() { # CHECK ARG...
	"${sudo[@]}" env PATH="$PATH:/usr/sbin:/sbin" HIDDEN="$project:$clone" COMMIT="$(git -C "$clone" rev-parse HEAD)" \
		"$project/scripts/sandbox.sh" "$work/check-installed.sh" "$@"
}

# need FORMAT puts that format in $work/dist, unless it is there.
need() {
	[[ " ${made:-} " != *" $1 "* ]] || return 0
	made=$(tr ' ' '\n' <<<"$checks" | sed -nE 's/^tarball$/tar/; /^(tar|deb|rpm|apk|image)$/p' | xargs)
	quietly make -C "$clone" dist DIST="$work/dist" FORMATS="$made" ARCHES="$arches"
	(cd "$work/dist" && sha256sum --quiet -c SHA256SUMS)
}

check_install() {
	local prefix=$work/prefix
	quietly make -C "$clone" install PREFIX="$prefix"
	"$project/packaging/check-notices.sh" "$prefix/bin/podinit" "$prefix/share/doc/podinit/THIRD-PARTY-NOTICES"
	try install "$prefix"

	local docs=$prefix/share/doc/podinit
	echo mine | tee "$prefix/bin/other" "$docs/examples/mine.yaml" >"$docs/docs/older.md"
	echo docs/older.md >>"$docs/INSTALLED-FILES"
	quietly make -C "$clone" uninstall PREFIX="$prefix"
	rm "$docs/examples/mine.yaml" || fail "make uninstall removed a file of the user's"
	[ "$(find "$prefix" ! -type d)" = "$prefix/bin/other" ] || fail "after make uninstall there is: $(find "$prefix" ! -type d)"

	quietly make -C "$clone" install DESTDIR="$work/staged tree" PREFIX="$work/absent"
	[ ! -e "$work/absent" ] || fail "make install wrote outside DESTDIR"
	for unit in system/podinit@ user/podinit@ system/podinit-resume user/podinit-resume; do
		grep -q "^ExecStart=$work/absent/bin/podinit " "$work/staged tree$work/absent/lib/systemd/$unit.service" ||
			fail "$unit.service does not start PREFIX/bin/podinit"
	done
	quietly make -C "$clone" uninstall DESTDIR="$work/staged tree" PREFIX="$work/absent"
	[ -z "$(find "$work/staged tree" ! -type d)" ] || fail "make uninstall left files under DESTDIR"
}

check_go_install() {
	# No tags. -trimpath only lets it reuse what the other builds have compiled.
	local plain=(env -C "$clone" GOFLAGS=-trimpath GOBIN="$work/gobin")
	! "${plain[@]}" CGO_ENABLED=0 go install ./cmd/podinit 2>/dev/null || fail "it built without cgo, which docs/guides/install.md denies"
	quietly "${plain[@]}" go install ./cmd/podinit
	try go-install "$work/gobin/podinit" "$work/examples" "$work/rootfs"
}

check_image() {
	need image
	try image "$work"/dist/*-oci.tar "$work/rootfs" "$work/examples" "$arches"
}

check_tarball() {
	need tar
	local arch tree
	for arch in $arches; do
		tar -xf "$work"/dist/*-linux-"$arch".tar.gz -C "$work"
		tree=$(echo "$work"/podinit-*-linux-"$arch")
		go version -m "$tree/bin/podinit" | grep "GOARCH=$arch" >/dev/null || fail "the $arch tarball is for another architecture"
		file "$tree/bin/podinit" | grep 'statically linked' >/dev/null || fail "the $arch binary is not static"
		"$project/packaging/check-notices.sh" "$tree/bin/podinit" "$tree/share/doc/podinit/THIRD-PARTY-NOTICES"
	done
	try tarball "$work"/dist/*-linux-"$native".tar.gz
}

check_deb() { need deb; try deb "$work"/dist/*_"$native".deb; }
check_rpm() { need rpm; try rpm "$work"/dist/*."$(uname -m)".rpm; }
check_apk() { need apk; try apk "$work"/dist/*_"$(uname -m)".apk; }

# The second build shares nothing that the first compiled.
check_reproducible() {
	local other=$work/some/other/place
	quietly make -C "$clone" dist DIST="$work/first" ARCHES="$arches"
	(
		umask 077
		clone_to "$other"
		cp -an "$clone"/.cache/nfpm-* "$other/.cache"
		TZ=Asia/Tokyo LC_ALL=C.UTF-8 GOCACHE=$work/gocache quietly make -C "$other" dist DIST="$work/second" ARCHES="$arches"
	)
	diff "$work"/{first,second}/SHA256SUMS || fail "two builds differ"
	echo "$(wc -l <"$work/first/SHA256SUMS") files are the same from two directories"
}

checks=${*:-$all}
for check in $checks; do
	[[ " $all " = *" $check "* ]] || { echo "usage: ${0##*/} [CHECK...], of: $all" >&2 && exit 2; }
done
native=$(go env GOHOSTARCH)
arches=${ARCHES:-amd64 arm64}
clone_to "$clone"
cp -a "$project/packaging/check-installed.sh" "$clone/examples" "$work"
"$project/scripts/rootfs.sh" "$work/rootfs"
for check in $checks; do
	started=$SECONDS
	"check_${check/-/_}"
	echo "ok $check ($((SECONDS - started)) s)"
done
