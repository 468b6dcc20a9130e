package image

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"podinit/internal/imagetest"
)

func TestAnImportAddsTheVolumesThatAnOlderRecordLacks(t *testing.T) {
	s := newStore(t, Options{})
	built := imagetest.Spec{Layers: [][]byte{imagetest.Tar("a=1")}, Config: `{"Volumes":{"/data":{}}}`}.Build()
	tags := imagetest.Tags{"db:latest": built}
	s.put(tags)
	wantLines(t, s.image("db").Volumes, "/data")

	r, err := s.readRecord(s.image("db").ID)
	check(t, err)
	r.Version, r.Process.Volumes = 0, nil
	older, err := json.Marshal(r)
	check(t, err, os.WriteFile(s.recordPath(r.ID), older, 0o600))
	wantLines(t, []string{fmt.Sprint(s.image("db").Volumes)}, "[]")

	s.put(tags)
	wantLines(t, s.image("db").Volumes, "/data")
	_, err = s.Remove("db")
	check(t, err)
	s.wantCounts(0, 0)
}
