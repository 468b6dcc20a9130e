// Package compose tests Compose projects end to end. testdata/projects has small projects, each with a script, and
// testdata/record has what each script printed under the real docker-compose; see scripts/compose/record.sh.
package compose
