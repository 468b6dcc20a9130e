// Package apiserver_test holds the reader of Kubernetes objects to a real API server: podinit must load each object
// that the server accepts, unless refusals_test.go says why not.
//
// The objects come from a seeded generator. `make test` replays the server's recorded verdicts on them, and `make
// record-api-server` asks a server again, about many more.
package apiserver_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
)

const (
	recordFile    = "testdata/verdicts.json"
	recordedCases = 1500
)

// A record holds the server's verdicts on the generator's first cases.
type record struct {
	Server string `json:"server"`
	// Objects is a digest of the cases, which shows that the generator still makes the same ones.
	Objects string `json:"objects"`
	// Verdicts has a "+" for each case that the server accepted, and a "-" for each other, in rows.
	Verdicts []string `json:"verdicts"`
}

func digest(cases []testCase) string {
	sum := sha256.New()
	for _, c := range cases {
		sum.Write(must(json.Marshal(c.changed)))
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestWhatTheServerAcceptedLoads(t *testing.T) {
	var recorded record
	if err := json.Unmarshal(must(os.ReadFile(recordFile)), &recorded); err != nil {
		t.Fatal(err)
	}
	g, verdicts := newGenerator(t), strings.Join(recorded.Verdicts, "")
	cases := make([]testCase, len(verdicts))
	for number := range cases {
		cases[number] = g.testCase(number)
	}
	if digest(cases) != recorded.Objects {
		t.Fatal("the generator, its files or k8s.io/api have changed; run `make record-api-server`")
	}
	j := newJudge(t)
	for number, c := range cases {
		if verdicts[number] == '+' {
			j.judge(number, c)
		}
	}
	t.Log(j)
	// Otherwise one wide refusal could excuse them all.
	if j.loaded < j.accepted*3/4 || j.loaded < recordedCases/3 {
		t.Errorf("too few cases load: %s", j)
	}
}

// A judge loads the cases that the server accepts.
type judge struct {
	t                *testing.T
	refusals         []refusal
	accepted, loaded int
	// restAsJSON keeps the text of the objects that the cases share.
	restAsJSON map[runtime.Object][]byte
}

func newJudge(t *testing.T) *judge {
	return &judge{t: t, refusals: refusals(), restAsJSON: map[runtime.Object][]byte{}}
}

func (j *judge) String() string {
	return fmt.Sprintf("of %d objects that the server accepts, %d load", j.accepted, j.loaded)
}

func (j *judge) errorf(number int, c testCase, format string, args ...any) {
	j.t.Helper()
	j.t.Errorf("case %d: %s\n%s", number, fmt.Sprintf(format, args...), strings.Join(c.changes, "\n"))
}

// judge loads a case in each form, and all must agree. It returns the pod, or nil if podinit refuses it.
func (j *judge) judge(number int, c testCase) *manifest.Pod {
	pod, problems := j.load(c, must(json.Marshal(c.changed)))
	for _, problem := range problems {
		if !j.isExplained(problem) {
			j.errorf(number, c, "refused: %s: %s", problem.Field, problem.Message)
		}
	}
	j.accepted++
	if pod == nil {
		return nil
	}
	j.loaded++
	want := outline(pod)
	for _, f := range otherForms(c.changed) {
		twin, problems := j.load(c, f.text)
		for _, problem := range problems {
			j.errorf(number, c, "refused as %s: %s: %s", f.name, problem.Field, problem.Message)
		}
		if twin != nil && outline(twin) != want {
			j.errorf(number, c, "%s gives another pod: %s", f.name, difference(outline(twin), want))
		}
	}
	return pod
}

// load loads a case with this text for its changed object.
func (j *judge) load(c testCase, changed []byte) (*manifest.Pod, manifest.Problems) {
	var rest []byte
	for _, o := range c.rest {
		if j.restAsJSON[o] == nil {
			j.restAsJSON[o] = must(json.Marshal(o))
		}
		rest = append(rest, j.restAsJSON[o]...)
	}
	sources := []manifest.Source{
		{File: "changed", Dir: "/pods", Text: changed},
		{File: "rest", Dir: "/pods", Text: rest},
	}
	pod, _, err := loader.Load(sources, manifest.Options{SkipFiles: true, Workloads: true}, extras.Readers())
	problems, _ := errors.AsType[manifest.Problems](err)
	return pod, problems
}

// outline gives what a pod and its workload would do, without what is random: the UID and a generated name.
func outline(pod *manifest.Pod) string {
	twin := *pod
	twin.Hostname, twin.Name, twin.UID = "", "", ""
	text := must(json.Marshal(&twin))
	if w := pod.Workload(); w != nil {
		text = append(text, must(json.Marshal([]any{w.Spec, w.Ports}))...)
	}
	return strings.NewReplacer(pod.UID, "UID", pod.Name, "NAME").Replace(string(text))
}

// difference shows where two texts part.
func difference(a, b string) string {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := max(0, same-40)
	return fmt.Sprintf("%.100s against %.100s", a[from:], b[from:])
}
