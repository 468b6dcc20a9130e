#!/bin/bash
# build.sh DIR LDFLAGS: build DIR/podinit-core, and DIR/podinit, which is the core followed by
# the full program. internal/full describes the file.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$1 ldflags="-s -w -linkmode external $2"
core=$dir/podinit-core full=$dir/.podinit-full draft=$dir/.podinit-draft
export CGO_ENABLED=1

# The full program has the usual address, and the core lies above it. PID 1 maps nearly all
# of the core, whose functions are therefore packed closer than is usual.
go build -o "$core" -ldflags "$ldflags -funcalign=16 -extldflags '-static -Wl,-Ttext-segment=0x10000000'" \
	./cmd/podinit-core
go build -o "$full" -ldflags "$ldflags -extldflags -static" ./cmd/podinit

# The full program is mapped from the file, so it starts on a page of any size.
cp "$core" "$draft"
truncate --size=%65536 "$draft"
offset=$(stat -c %s "$draft")
cat "$full" >>"$draft"
printf 'podinit-full%020d' "$offset" >>"$draft"
mv "$draft" "$dir/podinit"
