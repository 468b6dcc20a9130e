//go:build apiserver

package apiserver_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/runtime"

	"podinit/manifest"
)

var (
	serverDir = flag.String("server", "", "the `folder` of an API server that scripts/kubelet/daemon.sh started")
	caseCount = flag.Int("cases", recordedCases, "the `number` of cases to ask it about")
)

// TestAgainstAServer asks a real API server about each case, and writes the record. It also loads each object as the
// server returns it, with the server's defaults filled in, which must give the same pod as podinit's own defaults do.
func TestAgainstAServer(t *testing.T) {
	if *serverDir == "" {
		t.Fatal("`make record-api-server` runs this")
	}
	g, j, s := newGenerator(t), newJudge(t), connect(t, *serverDir)
	for _, o := range slices.Concat(g.workloads, g.others) {
		if answer, accepted := s.create(o); !accepted {
			t.Fatalf("the server refuses the unchanged %s: %s", kindOf(o), answer)
		}
	}
	var recorded []testCase
	var verdicts []byte
	for number := range max(*caseCount, recordedCases) {
		c, verdict := g.testCase(number), byte('-')
		if defaulted, accepted := s.create(c.changed); accepted {
			verdict = '+'
			j.judgeDefaults(number, c, defaulted)
		}
		if number < recordedCases {
			recorded, verdicts = append(recorded, c), append(verdicts, verdict)
		}
	}
	t.Log(j)
	for _, r := range j.refusals {
		t.Logf("%6d  %s", r.count, r.pattern)
	}
	r := record{Server: s.version(), Objects: digest(recorded)}
	for row := range slices.Chunk(verdicts, 100) {
		r.Verdicts = append(r.Verdicts, string(row))
	}
	if err := os.WriteFile(recordFile, append(must(json.MarshalIndent(r, "", "  ")), '\n'), 0o644); err != nil {
		t.Fatal(err)
	}
}

// judgeDefaults judges a case, and compares it with the object that the server made of it.
func (j *judge) judgeDefaults(number int, c testCase, defaulted []byte) {
	pod := j.judge(number, c)
	if pod == nil {
		return
	}
	served, problems := j.load(c, defaulted)
	for _, problem := range problems {
		if !j.isExplained(problem) {
			j.errorf(number, c, "refused as the server returns it: %s: %s", problem.Field, problem.Message)
		}
	}
	// The server picks a random node port, where podinit publishes the port itself.
	if served == nil || bytes.Contains(defaulted, []byte(`"nodePort"`)) {
		return
	}
	if got, want := outline(withoutAdditions(pod)), outline(withoutAdditions(served)); got != want {
		j.errorf(number, c, "podinit's defaults differ from the server's: %s", difference(got, want))
	}
}

// A server is an API server on the loopback interface of the test's sandbox.
type server struct {
	t      *testing.T
	client *http.Client
	token  string
}

// connect waits until the server has made its default namespace.
func connect(t *testing.T, dir string) *server {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(dir, "api.crt"))))
	s := &server{
		t:      t,
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		token:  strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "token"))))),
	}
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(time.Second) {
		answer, status, err := s.request(http.MethodGet, "/api/v1/namespaces/default/services/kubernetes", nil)
		if status == http.StatusOK {
			return s
		} else if time.Now().After(deadline) {
			t.Fatalf("the API server is not ready: %s %v", answer, err)
		}
	}
}

func (s *server) request(method, path string, body []byte) (answer []byte, status int, err error) {
	request := must(http.NewRequestWithContext(s.t.Context(), method, "https://127.0.0.1:6443"+path,
		bytes.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err = io.ReadAll(response.Body)
	return answer, response.StatusCode, err
}

// create has the server default and validate an object without storing it. Strict validation makes it refuse the
// fields of k8s.io/api that are newer than it is.
func (s *server) create(o runtime.Object) (answer []byte, accepted bool) {
	kind := o.GetObjectKind().GroupVersionKind()
	path := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/api/v1"
	}
	if kind.Kind != "PersistentVolume" {
		path += "/namespaces/default"
	}
	path += "/" + strings.ToLower(kind.Kind) + "s?dryRun=All&fieldValidation=Strict"
	answer, status, err := s.request(http.MethodPost, path, must(json.Marshal(o)))
	if err != nil {
		s.t.Fatal(err)
	}
	return answer, status == http.StatusCreated
}

func (s *server) version() string {
	var version struct{ GitVersion string }
	answer, _, err := s.request(http.MethodGet, "/version", nil)
	if err != nil || json.Unmarshal(answer, &version) != nil {
		s.t.Fatalf("cannot read the server's version: %s %v", answer, err)
	}
	return "kube-apiserver " + version.GitVersion
}

// withoutAdditions takes out of a pod what the server adds or spells another way, with no effect on how the pod runs.
func withoutAdditions(pod *manifest.Pod) *manifest.Pod {
	pod.Labels, pod.Annotations = nil, nil
	pod.DNSPolicy = cmp.Or(pod.DNSPolicy, "ClusterFirst")
	// A Job's pods get the Job's UID as a label, and the downward API shows it. podinit's Jobs have no UID.
	uidLabel := regexp.MustCompile(`(?m)^.*controller-uid=.*\n`)
	for _, volume := range pod.Volumes {
		files := cmp.Or(volume.Files, &manifest.Files{}).Items
		for i := range files {
			files[i].Content = uidLabel.ReplaceAll(files[i].Content, nil)
		}
	}
	inThousandths(&pod.Resources)
	for _, app := range pod.Apps {
		inThousandths(&app.Resources)
		// The server gives IfNotPresent to a name that it cannot parse, and that no node can pull.
		if _, err := name.ParseReference(app.Image); err != nil || strings.ContainsAny(app.Image[:1], "._-") {
			app.ImagePullPolicy = ""
		}
	}
	return pod
}

// inThousandths spells amounts in one way. The server rounds them up to thousandths, as podinit does when it uses them.
func inThousandths(r *manifest.Resources) {
	for _, amount := range []*manifest.Quantity{&r.Limits.CPU, &r.Limits.Memory, &r.Requests.CPU, &r.Requests.Memory} {
		*amount = manifest.Quantity(strconv.FormatInt(amount.Milli(), 10) + "m")
	}
}
