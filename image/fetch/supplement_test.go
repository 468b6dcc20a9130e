package fetch

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
)

func TestAnImportAddsTheVolumesThatAnOlderRecordLacks(t *testing.T) {
	s := newStore(t, image.Options{})
	built := imagetest.Spec{Layers: [][]byte{imagetest.Tar("a=1")}, Config: `{"Volumes":{"/data":{}}}`}.Build()
	tags := imagetest.Tags{"db:latest": built}
	s.put(tags)
	wantLines(t, s.image("db").Volumes, "/data")

	records, err := s.Records()
	check(t, err)
	r := records[0]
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
