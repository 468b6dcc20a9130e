#!/bin/bash
# dist.sh: fill $DIST with $FORMATS for each of $ARCHES, from the binaries and notices in
# .cache/release. Run it by `make dist`. Nothing of the machine, the directory or the clock gets in.
set -euo pipefail
umask 022
export LC_ALL=C TZ=UTC
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/out
mkdir "$out"

wanted() { [[ " $FORMATS " = *" $1 "* ]]; }

archive() { # DIR NAME...
	tar -c -C "$1" --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner "${@:2}"
}

stage() { # DESTDIR PREFIX
	DESTDIR=$1 PREFIX=$2 packaging/files.sh install "$built/podinit" "$built/THIRD-PARTY-NOTICES"
}

tarball() {
	local name=podinit-$VERSION-linux-$arch
	stage "$work/tar-$arch" /usr/local
	mv "$work/tar-$arch/usr/local" "$work/$name"
	archive "$work" "$name" | gzip -9n >"$out/$name.tar.gz"
}

package() { # FORMAT
	local tree=$work/$1-$arch version=${VERSION/-/\~} release=1
	local description="Run a pod without a cluster
podinit is one static binary that becomes a pod's PID 1. It isolates the apps,
restarts them by rules and supervision trees, and says why something died."
	case $1 in
	deb)
		# Debian's zsh looks in site-functions only under /usr/local.
		ZSH_COMPLETIONS=share/zsh/vendor-completions stage "$tree" /usr
		echo "podinit is under the Apache License 2.0: see LICENSE here, or /usr/share/common-licenses/Apache-2.0.
THIRD-PARTY-NOTICES covers the rest of the binary." >"$tree/usr/share/doc/podinit/copyright"
		;;
	rpm) stage "$tree" /usr ;;
	apk) stage "$tree" /usr && version=${VERSION//[-+]/_} release=0 description=${description%%$'\n'*} ;;
	esac
	find "$tree" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
	PACKAGE_ARCH=$arch PACKAGE_VERSION=$version PACKAGE_RELEASE=$release PACKAGE_TREE=$tree PACKAGE_DESCRIPTION=$description \
		"$NFPM" package --config packaging/nfpm.yaml --packager "$1" --target "$out" >/dev/null
}

layer() {
	local root=$work/layer-$arch
	install -D -m 755 -t "$root" "$built/podinit" "$built/podinit-core"
	install -D -m 644 -t "$root/licenses" LICENSE "$built/THIRD-PARTY-NOTICES"
	archive "$root" licenses podinit podinit-core >"$root.tar"
	layers+=("$arch=$root.tar")
}

# The one spelling that deb, rpm and apk all sort rightly.
[[ $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+(-(alpha|beta|rc)[0-9]+)?(\+git[0-9]+)?$ ]] ||
	{ echo "version $VERSION cannot be packaged; write one such as 1.2.3 or 1.2.3-rc1" >&2 && exit 2; }

layers=()
for arch in $ARCHES; do
	built=.cache/release/$arch
	for format in $FORMATS; do
		case $format in
		tar) tarball ;;
		deb | rpm | apk) package "$format" ;;
		image) layer ;;
		*) echo "FORMATS has $format, which is not one of tar, deb, rpm, apk and image" >&2 && exit 2 ;;
		esac
	done
done
if wanted image; then
	packaging/image.sh "$work/image" "${VERSION/+/-}" "${layers[@]}"
	archive "$work/image" blobs index.json oci-layout >"$out/podinit-$VERSION-oci.tar"
fi
(cd "$out" && sha256sum podinit* >SHA256SUMS)

# The last run's files go, and nothing else that is there.
mkdir -p "$DIST"
[ ! -e "$DIST/SHA256SUMS" ] || (cd "$DIST" && awk '$2 ~ /^podinit[^\/]*$/ {print $2}' SHA256SUMS | xargs rm -f)
mv "$out"/* "$DIST"
cat "$DIST/SHA256SUMS"
