#!/bin/bash
# files.sh install BINARY NOTICES: put podinit's files under $DESTDIR$PREFIX.
# files.sh uninstall: remove them.
# `make install`, the tarballs and the packages all get their layout from here.
set -euo pipefail
umask 022
project=$(dirname "$(dirname "$(readlink -f "$0")")")
generated=$project/.cache/generated
[[ $PREFIX = /* ]] || { echo "PREFIX must be an absolute path, not '$PREFIX'" >&2 && exit 2; }
prefix=${PREFIX%/}
top=${DESTDIR:-}$prefix/.
docs=share/doc/podinit
index=INSTALLED-FILES

# each_file VERB BINARY NOTICES calls VERB with each name, its kind or mode, and its source.
each_file() {
	"$1" bin/podinit 755 "$2"
	"$1" bin/podinit-oci link podinit
	"$1" bin/containerd-shim-podinit-v2 link podinit
	"$1" lib/systemd/system/podinit@.service unit "$project/packaging/podinit@.service"
	"$1" lib/systemd/user/podinit@.service unit "$project/packaging/podinit@.user.service"
	"$1" lib/systemd/system/podinit-resume.service unit "$project/packaging/podinit-resume.service"
	"$1" lib/systemd/user/podinit-resume.service unit "$project/packaging/podinit-resume.user.service"
	"$1" share/man/man1/podinit.1.gz 644 "$generated/podinit.1.gz"
	"$1" share/man/man1/podinit-oci.1.gz link podinit.1.gz
	"$1" share/bash-completion/completions/podinit 644 "$generated/podinit.bash"
	"$1" "${ZSH_COMPLETIONS:-share/zsh/site-functions}/_podinit" 644 "$generated/podinit.zsh"
	"$1" share/fish/vendor_completions.d/podinit.fish 644 "$generated/podinit.fish"
	"$1" $docs/THIRD-PARTY-NOTICES 644 "$3"
}

put() {
	mkdir -p "$(dirname "$top/$1")"
	case $2 in
	link) ln -sfT "$3" "$top/$1" ;;
	unit)
		local text program=$prefix/bin/podinit
		[[ $program != *' '* ]] || program=\"$program\"
		text=$(<"$3")
		printf '%s\n' "${text//\/usr\/bin\/podinit/"${program//%/%%}"}" | install -m 644 /dev/stdin "$top/$1"
		;;
	*) install -m "$2" "$3" "$top/$1" ;;
	esac
}

remove() { rm -f "$top/$1"; }

manual_files() { (cd "$project" && find LICENSE README.md CHANGELOG.md docs examples -type f | LC_ALL=C sort); }

# remove_manual takes only what this version or the last one installed, since the
# examples invite users to keep files of their own beside them.
remove_manual() {
	[ -d "$top/$docs" ] || return 0
	{
		manual_files
		[ ! -f "$top/$docs/$index" ] || cat "$top/$docs/$index"
		echo $index
	} | while read -r name; do remove "$docs/$name"; done
	find "$top/$docs" -type d -empty -delete
}

case ${1:-} in
install)
	remove_manual
	each_file put "$2" "$3"
	manual_files | while read -r name; do
		put "$docs/$name" "$([ -x "$project/$name" ] && echo 755 || echo 644)" "$project/$name"
	done
	manual_files | put "$docs/$index" 644 /dev/stdin
	;;
uninstall)
	each_file remove - -
	remove_manual
	;;
*) echo "usage: $0 install BINARY NOTICES | uninstall" >&2 && exit 2 ;;
esac
