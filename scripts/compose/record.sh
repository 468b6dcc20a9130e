#!/bin/bash
# Usage: record.sh [PROJECT...]
#
# Records what the real docker-compose, over podman's socket, makes of the projects in
# e2e/compose/testdata/projects: those named, or all. It runs them twice, in a sandbox, and keeps
# only the results on which both runs agree. Needs root, and what `make test` needs.
set -euo pipefail
cd "$(dirname "$0")/../.."
record=e2e/compose/testdata/record
pattern=$(IFS='|' && echo "${*:-.*}")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
go test -c -tags conformance -o "$scratch/test" ./e2e/compose
for run in first second; do
  (cd e2e/compose && PODINIT_RECORD_COMPOSE=$scratch/$run "$scratch/test" -test.timeout=1h \
    -test.run="^TestRecord\$/^($pattern)\$")
done

[ $# != 0 ] || rm -f "$record"/*.txt
unsteady=()
for result in "$scratch"/first/*.txt; do
  if diff -u "$result" "$scratch/second/${result##*/}"; then
    cp "$result" "$record/"
  else
    unsteady+=("$(basename "$result" .txt)")
  fi
done
[ ${#unsteady[@]} = 0 ] || { echo "Not recorded, because the two runs disagree: ${unsteady[*]}" >&2; exit 1; }
echo "The two runs agree."
