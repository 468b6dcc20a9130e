#!/bin/bash
# notices.sh: print the third-party notices of the static binary that the present
# GOARCH, GOFLAGS and CC build. Run it by cross.sh for another architecture.
set -euo pipefail
export LC_ALL=C CGO_ENABLED=1
cd "$(dirname "$0")/.."
sysroot=${SYSROOT:-}
cc=$(go env CC)

heading() { printf '\n%s\n%s\n%s\n' "$rule" "$1" "$rule"; }
rule=$(printf '=%.0s' {1..78})

# show FILE NAME prints each text once, since many modules carry the same one.
declare -A shown
show() {
	local sum
	sum=$(sha256sum <"$1")
	if [ -n "${shown[$sum]:-}" ]; then
		printf '\n--- %s: the same text as %s\n' "$2" "${shown[$sum]}"
	else
		shown[$sum]=$2
		printf '\n--- %s\n\n' "$2"
		cat "$1"
	fi
}

# debian_package FILE prints the source package and version that FILE came from.
debian_package() {
	local owner
	owner=$(dpkg-query -S "$(readlink -f "$1")" 2>/dev/null | cut -d ' ' -f 1) &&
		dpkg-query -W -f 'Debian source package ${source:Package} ${source:Version}' "${owner%:}"
}

origin() { # SOURCE-PACKAGE LIBRARY
	if [ -n "$sysroot" ]; then
		echo "Debian source package $1 $(cat "$sysroot/$1.version")"
	else
		debian_package "$("$cc" -print-file-name="$2")"
	fi
}

c_library() { # NAME LICENCE ORIGIN COPYRIGHT-FILE
	heading "$1"
	printf 'Licence: %s\nFrom: %s\n' "$2" "${3:-the system that built this binary}"
	[ ! -e "$4" ] || show "$4" "$1, copyright"
}

cat <<'END'
Third-party notices for podinit

podinit is under the Apache License 2.0. Its binary also holds the software below.

libseccomp and the GNU C Library are linked statically, and are under the GNU Lesser General
Public License 2.1. You may change them, relink podinit with your versions, and reverse engineer
podinit to debug such changes: `make build` in podinit's source links with those that are
installed. Whoever gave you this binary must give or offer you the source of both libraries, at
the versions below, and podinit's source or object code.

Each Go module is unchanged. `go mod download MODULE@VERSION` fetches its source, including that
of files under the Mozilla Public License 2.0.
END

c_library "libseccomp $(pkg-config --modversion libseccomp)" LGPL-2.1-only "$(origin libseccomp libseccomp.a)" "$sysroot/usr/share/doc/libseccomp-dev/copyright"

glibc=$(printf '#include <limits.h>\n__GLIBC__ __GLIBC_MINOR__\n' | "$cc" -E -P - | tail -1 | tr ' ' .)
if [[ $glibc = [0-9]* ]]; then
	c_library "GNU C Library $glibc" LGPL-2.1-or-later "$(origin glibc libc.a)" "$sysroot"/usr/share/doc/libc6/copyright
else
	c_library "The C library of $("$cc" -dumpmachine)" "not the GNU C Library's; see that library's own" "" ""
fi
c_library "libgcc $("$cc" -dumpfullversion)" "GPL-3.0-or-later WITH GCC-exception-3.1, which asks nothing of a program compiled by GCC" \
	"$(debian_package "$("$cc" -print-libgcc-file-name)")" ""

heading "GNU Lesser General Public License 2.1"
if [ -e /usr/share/common-licenses/LGPL-2.1 ]; then
	show /usr/share/common-licenses/LGPL-2.1 LGPL-2.1
else
	echo "Its text is in the libseccomp package of the system that built this binary."
fi

heading "Go's runtime and standard library, $(go env GOVERSION)"
for file in "$(go env GOROOT)"/{LICENSE,PATENTS}; do
	[ ! -e "$file" ] || show "$file" "go/${file##*/}"
done

# A module may hold code under another licence, so look from each linked package up to its root.
packages=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}	{{.Dir}}	{{$.Dir}}{{end}}{{end}}' ./cmd/podinit ./cmd/podinit-compose | sort -u)
shopt -s nullglob nocaseglob
cut -f 1,2 <<<"$packages" | uniq | while IFS=$'\t' read -r module root; do
	heading "$module"
	files=$(awk -F '\t' -v module="$module" '$1 == module {print $3}' <<<"$packages" | while read -r dir; do
		for (( ; ${#dir} >= ${#root}; )); do
			for file in "$dir"/{licen[cs]e,unlicense,copying,notice,patents}*; do
				[[ ! -f $file || $file = *.go || $file = *.docs ]] || echo "$file"
			done
			dir=${dir%/*}
		done
	done | sort -u)
	grep -qiE '/(licen[cs]e|unlicense|copying)[^/]*$' <<<"$files" || { echo "notices.sh: $module has no licence file" >&2 && exit 1; }
	while read -r file; do show "$file" "${module% *}${file#"$root"}"; done <<<"$files"
done
