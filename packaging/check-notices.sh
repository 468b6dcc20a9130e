#!/bin/bash
# check-notices.sh BINARY NOTICES: the notices name just the modules that the linker recorded.
set -euo pipefail
export LC_ALL=C
# The file ends with an entry for each program after the core: a name in 12 bytes, and where it starts in 20.
program=$(mktemp)
trap 'rm "$program"' EXIT
chmod +x "$program"
linked=$(tail -c 256 "$1" | grep -aoE '[0-9]{20}' | while read -r start; do
	tail -c "+$((10#$start + 1))" "$1" >"$program"
	go version -m "$program"
done | awk '$1 == "dep" {print $2, $3}' | sort -u)
[ -n "$linked" ]
diff <(echo "$linked") <(grep -E '^[a-z]+\.[^ ]+/[^ ]+ v[0-9][^ ]*$' "$2" | sort)
for words in '^libseccomp [0-9]' '^GNU C Library [0-9]' 'GNU LESSER GENERAL PUBLIC LICENSE' 'The Go Authors'; do
	grep -q "$words" "$2" || { echo "FAIL: $2 lacks $words" >&2 && exit 1; }
done
