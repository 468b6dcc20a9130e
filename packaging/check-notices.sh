#!/bin/bash
# check-notices.sh BINARY NOTICES: the notices name just the modules that the linker recorded.
set -euo pipefail
export LC_ALL=C
# The full program has all that the core has. The file's last 20 bytes say where it starts.
full=$(mktemp)
trap 'rm "$full"' EXIT
tail -c "+$((10#$(tail -c 20 "$1") + 1))" "$1" >"$full"
chmod +x "$full"
linked=$(go version -m "$full" | awk '$1 == "dep" {print $2, $3}' | sort)
[ -n "$linked" ]
diff <(echo "$linked") <(grep -E '^[a-z]+\.[^ ]+/[^ ]+ v[0-9][^ ]*$' "$2" | sort)
for words in '^libseccomp [0-9]' '^GNU C Library [0-9]' 'GNU LESSER GENERAL PUBLIC LICENSE' 'The Go Authors'; do
	grep -q "$words" "$2" || { echo "FAIL: $2 lacks $words" >&2 && exit 1; }
done
