#!/bin/bash
# build.sh DIR LDFLAGS: build DIR/podinit-core, and DIR/podinit, which is the core followed by
# the full program and the further ones. internal/full describes the file.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$1 ldflags="-s -w -linkmode external $2"
core=$dir/podinit-core full=$dir/.podinit-full draft=$dir/.podinit-draft
export CGO_ENABLED=1

# The full program has the usual address, and the core lies above it. PID 1 maps nearly all
# of the core, whose functions are therefore packed closer than is usual. Most of its code runs
# once and waits for the kernel, so inlining would give it only size. The logs are the exception.
compact=(-gcflags={podinit,go.yaml.in,github.com,golang.org,regexp,net}/...=-l -gcflags=podinit/internal/logs=)
go build -o "$core" "${compact[@]}" \
	-ldflags "$ldflags -funcalign=8 -extldflags '-static -Wl,-Ttext-segment=0x10000000'" \
	./cmd/podinit-core
go build -o "$full" -ldflags "$ldflags -extldflags -static" ./cmd/podinit

# A further program NAME is ./cmd/podinit-NAME.
further=(compose)
for name in "${further[@]}"; do
	go build -o "$dir/.podinit-$name" -ldflags "$ldflags -extldflags -static" "./cmd/podinit-$name"
done

# A program is mapped from the file, so it starts on a page of any size.
trailer=
append() { # FILE NAME
	truncate --size=%65536 "$draft"
	trailer=$(printf '%-12s%020d' "$2" "$(stat -c %s "$draft")")$trailer
	cat "$1" >>"$draft"
}
cp "$core" "$draft"
append "$full" podinit-full
for name in "${further[@]}"; do append "$dir/.podinit-$name" "$name"; done
printf %s "$trailer" >>"$draft"
mv "$draft" "$dir/podinit"
