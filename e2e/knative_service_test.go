package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// A knativeService is a Knative Service under test, with a client that never retries on its own connections.
type knativeService struct {
	*podtest.Pod
	url    string
	client *http.Client
}

type knativeStatus struct {
	URL                                                string
	LatestCreatedRevisionName, LatestReadyRevisionName string
	Instances, ReadyInstances, FrozenInstances         int
	RequestsInFlight, RequestsQueued                   int
	Conditions                                         []struct{ Type, Status, Reason, Message string }
}

// knativeManifest takes the insides of two flow maps. In them, AS/ stands for the
// autoscaler's prefix, and SERVE for the fields of a container that runs `payload serve`.
func knativeManifest(annotations, spec string) string {
	return strings.NewReplacer("AS/", "autoscaling.knative.dev/", "SERVE",
		"image: fs, command: [payload, serve, $(K_SERVICE)]").Replace(
		"apiVersion: serving.knative.dev/v1\nkind: Service\nspec:\n  template:\n    metadata: {annotations: {" +
			annotations + "}}\n    spec: {" + spec + "}\n")
}

func newKnative(t *testing.T, annotations, spec string, flags ...string) *knativeService {
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	p := podtest.New(t, knativeManifest(annotations, spec), append([]string{"--image", "fs=./fs"}, flags...)...)
	return &knativeService{Pod: p, client: &http.Client{Transport: transport, Timeout: podtest.Timeout}}
}

// startKnative returns once the first revision is ready.
func startKnative(t *testing.T, annotations, spec string, flags ...string) *knativeService {
	t.Helper()
	t.Parallel()
	return newKnative(t, annotations, spec, flags...).start()
}

func (s *knativeService) start() *knativeService {
	s.Start()
	s.url = s.await("a ready revision", func(now knativeStatus) bool { return now.LatestReadyRevisionName != "" }).URL
	return s
}

func (s *knativeService) status() knativeStatus {
	var object struct{ Status knativeStatus }
	out, _ := s.Command("status", s.Name, "-o", "json").Output()
	_ = json.Unmarshal(out, &object)
	return object.Status
}

func (s *knativeService) await(what string, holds func(knativeStatus) bool) (now knativeStatus) {
	s.Await(what, func() bool {
		now = s.status()
		return holds(now)
	})
	return now
}

// ask gives "STATUS BODY", or the error.
func (s *knativeService) ask(method, path string, body io.Reader) string {
	request, err := http.NewRequest(method, s.url+path, body)
	if err != nil {
		return err.Error()
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func (s *knativeService) get(path string) string { return s.ask(http.MethodGet, path, nil) }

func (s *knativeService) answersAs(revision int) {
	s.Equal(s.get("/"), fmt.Sprintf("200 %s-%05d", s.Name, revision))
}

// seen gives the headers that the app sees, with Host, Proto and Uri among them.
func (s *knativeService) seen(sent http.Header) (seen http.Header) {
	request, err := http.NewRequest(http.MethodGet, s.url+"/request", nil)
	s.Must(err)
	if sent != nil {
		request.Header = sent
	}
	response, err := s.client.Do(request)
	s.Must(err)
	s.Must(json.NewDecoder(response.Body).Decode(&seen), response.Body.Close())
	return seen
}

// A heldRequest stays in flight until it is finished.
type heldRequest struct {
	*knativeService
	body *io.PipeWriter
	// begun gives the head of the answer, or nil, once an instance has the request.
	begun    chan *http.Response
	response *http.Response
}

func (s *knativeService) hold() *heldRequest {
	reader, writer := io.Pipe()
	h := &heldRequest{knativeService: s, body: writer, begun: make(chan *http.Response, 1)}
	go func() {
		response, _ := s.client.Post(s.url+"/hold", "text/plain", reader) //nolint:bodyclose // finish closes it.
		h.begun <- response
	}()
	return h
}

// instance waits until one has the request.
func (h *heldRequest) instance() string {
	if h.response == nil {
		h.response = <-h.begun
		if h.response == nil || h.response.StatusCode != http.StatusOK {
			h.Fatalf("a held request got %+v", h.response)
		}
	}
	return h.response.Header.Get("Instance")
}

func (h *heldRequest) finish() {
	h.instance()
	_, err := io.WriteString(h.body, "done")
	h.Must(err, h.body.Close())
	echo, err := io.ReadAll(h.response.Body)
	h.Must(err, h.response.Body.Close())
	h.Equal(string(echo), "done")
}

// servers lists the /proc directory of each `payload serve`.
func (s *knativeService) servers() (dirs []string) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if text, _ := os.ReadFile(name); strings.HasPrefix(string(text), "payload\x00serve\x00"+s.Name+"\x00") {
			dirs = append(dirs, filepath.Dir(name))
		}
	}
	return dirs
}

// frozenBy asks the kernel what holds the one server: "cgroup", "signal" or nothing.
func (s *knativeService) frozenBy() string {
	for _, dir := range s.servers() {
		status, _ := os.ReadFile(dir + "/status")
		memberships, _ := os.ReadFile(dir + "/cgroup")
		_, own, _ := strings.Cut(string(memberships), "0::")
		for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
			if events, _ := os.ReadFile(root + strings.TrimSpace(own) +
				"/cgroup.events"); strings.Contains(string(events), "frozen 1") {
				return "cgroup"
			}
		}
		if strings.Contains(string(status), "State:\tT") {
			return "signal"
		}
	}
	return ""
}

func (s *knativeService) awaitFrozen() (by string) {
	s.Await("a freeze", func() bool {
		by = s.frozenBy()
		return by != ""
	})
	return by
}

func (s *knativeService) apply(code int, annotations, spec string, flags ...string) string {
	s.Write("next.yaml", knativeManifest(annotations, spec))
	return s.Do(code, append([]string{"apply", "next.yaml", "--name", s.Name, "--image", "fs=./fs"}, flags...)...)
}
