package fetch

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
)

// outdate leaves the store's one record as release 3810e62 wrote it.
func (s *testStore) outdate() {
	records, err := s.Records()
	check(s.t, err)
	r := records[0]
	r.Version, r.Process.Volumes, r.Process.HealthCheck = 0, nil, nil
	older, err := json.Marshal(r)
	check(s.t, err, os.WriteFile(s.recordPath(r.ID), older, 0o600))
}

func TestAPullAddsTheHealthCheckThatAnOlderRecordLacks(t *testing.T) {
	const config = `{"Healthcheck":{"Test":["CMD","check"]}}`
	built := imagetest.Spec{Layers: [][]byte{imagetest.Tar("a=1")}, Config: config}.Build()
	server := imagetest.Serve(t, imagetest.Tags{"latest": built})
	s, name := newStore(t, trusting(server.Host)), server.Host+"/db"
	check(t, s.tryPull(t.Context(), name))
	s.outdate()
	if got := s.image(name).HealthCheck; got != nil {
		t.Fatalf("the older record has %v", got)
	}
	check(t, s.tryPull(t.Context(), name))
	wantLines(t, s.image(name).HealthCheck.Command, "check")
	if count := server.Count(built.Layers[0]); count != 1 {
		t.Errorf("the layer was downloaded %d times", count)
	}
}

func TestAnImportAddsTheVolumesThatAnOlderRecordLacks(t *testing.T) {
	s := newStore(t, image.Options{})
	built := imagetest.Spec{Layers: [][]byte{imagetest.Tar("a=1")}, Config: `{"Volumes":{"/data":{}}}`}.Build()
	tags := imagetest.Tags{"db:latest": built}
	s.put(tags)
	wantLines(t, s.image("db").Volumes, "/data")

	s.outdate()
	wantLines(t, []string{fmt.Sprint(s.image("db").Volumes)}, "[]")

	s.put(tags)
	wantLines(t, s.image("db").Volumes, "/data")
	_, err := s.Remove("db")
	check(t, err)
	s.wantCounts(0, 0)
}
