package example

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// These variables pass the web app into the sandbox, and the kit on to the ordinary user.
const notesVariable, kitVariable = "PODINIT_TEST_NOTES", "PODINIT_TEST_KIT"

// asRootAndNot runs a story in a sandbox, as root and then as an ordinary user.
func asRootAndNot(t *testing.T, story func(*site)) {
	if os.Getenv("IN_SANDBOX") == "" {
		t.Setenv(notesVariable, buildNotes(t))
	}
	node.Sandboxed(t, func(t *testing.T) {
		if podtest.User() == "" {
			t.Setenv(kitVariable, node.Scratch(t, "kit"))
			writeKit(t, os.Getenv(kitVariable), os.Getenv(notesVariable))
		}
		story(newSite(t))
		podtest.RerunAs(t, podtest.Equipped, t.Name())
	})
}

// A site is a state root that has the images, beside a copy of the example in "application".
type site struct {
	*podtest.Pod
	t *testing.T
}

func newSite(t *testing.T) *site {
	s, kit := &site{podtest.New(t, ""), t}, os.Getenv(kitVariable)
	s.Must(os.CopyFS(s.Path("application"), os.DirFS(kit+"/application")))
	archives, _ := filepath.Glob(kit + "/images/*")
	for _, archive := range archives {
		s.Do(0, "image", "import", archive)
	}
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := s.Command("why").CombinedOutput()
			t.Logf("podinit why:\n%s", out)
		}
		s.Do(0, "down", "-n", "notes", "--volumes")
		// Without root, the images' files belong to other ids.
		s.Do(0, "image", "prune", "--all")
	})
	return s
}

// edit changes one of the example's files.
func (s *site) edit(name, old, replacement string) {
	text := s.Read(name)
	s.Contains(text, old)
	s.Write(name, strings.ReplaceAll(text, old, replacement))
}

// request returns the body of an answer with the status 200.
func request(client *http.Client, method, path, body string) (string, error) {
	r, err := http.NewRequest(method, "http://127.0.0.1:8080"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	answer, err := client.Do(r)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, path, answer.Status)
	}
	return string(text), err
}

func newClient(keepsAlive bool) *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: !keepsAlive}, Timeout: podtest.Timeout}
}

func (s *site) get(path string) string {
	s.t.Helper()
	text, err := request(newClient(false), http.MethodGet, path, "")
	s.Must(err)
	return text
}

// awaitPage waits until the front page names that version. Nothing tells when an nginx with no health check listens.
func (s *site) awaitPage(version string) {
	s.Await("version "+version, func() bool {
		text, _ := request(newClient(false), http.MethodGet, "/", "")
		return strings.HasPrefix(text, "notes "+version+", visit ")
	})
}

// A load is clients that each post one note after another. No client repeats a request.
type load struct {
	site *site
	stop func()

	mu           sync.Mutex
	acknowledged []string
	// successes and failures are by client.
	successes [clients]int
	failures  [clients][]error
}

// Every other client keeps its connection.
const clients = 4

func (s *site) startLoad() *load {
	l, done := &load{site: s}, make(chan struct{})
	var running sync.WaitGroup
	for number := range clients {
		running.Go(func() {
			client := newClient(number%2 == 0)
			defer client.CloseIdleConnections()
			for n := 0; ; n++ {
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
					l.post(client, number, fmt.Sprintf("note-%d-%d", number, n))
				}
			}
		})
	}
	l.stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	s.t.Cleanup(l.stop)
	l.failsAtMost(0, "the start")
	return l
}

func (l *load) post(client *http.Client, number int, note string) {
	_, err := request(client, http.MethodPost, "/notes", note)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures[number] = append(l.failures[number], err)
		return
	}
	l.acknowledged = append(l.acknowledged, note)
	l.successes[number]++
}

// goesOn waits until each client has had some more notes taken. It returns the failures since its last call.
func (l *load) goesOn(event string) (failures [clients][]error) {
	l.mu.Lock()
	l.successes = [clients]int{}
	l.mu.Unlock()
	l.site.Await("notes after "+event, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if slices.Min(l.successes[:]) < 20 {
			return false
		}
		failures, l.failures = l.failures, [clients][]error{}
		return true
	})
	return failures
}

// failsAtMost is goesOn for an event that may cost each client only that many requests.
func (l *load) failsAtMost(most int, event string) {
	for number, errs := range l.goesOn(event) {
		if len(errs) > most {
			l.site.t.Errorf("%s failed %d requests of client %d: %q", event, len(errs), number, errs[:min(len(errs), 5)])
		}
	}
}

// requireAll is requireNotes for a load that has stopped.
func (l *load) requireAll(where, text string) { requireNotes(l.site.t, where, text, l.acknowledged) }

// requireNotes checks that a text has each acknowledged note as a word.
func requireNotes(t *testing.T, where, text string, acknowledged []string) {
	stored := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		stored[word] = true
	}
	lost := slices.DeleteFunc(slices.Clone(acknowledged), func(note string) bool { return stored[note] })
	if len(lost) > 0 {
		t.Errorf("%s lacks %d of %d acknowledged notes, such as %s", where, len(lost), len(acknowledged), lost[0])
	}
	t.Logf("%s: %d notes were acknowledged", where, len(acknowledged))
}

// requirePassword checks from another pod that the database takes one password, and no longer an earlier one.
func (s *site) requirePassword(now, earlier string) {
	login := func(code int, password string) string {
		return s.Do(code, "run", "--rm", "-n", "notes", "--net", "shared", "--from", "postgres:17",
			"-e", "PGPASSWORD="+password, "--", "psql", "-h", "db", "-U", "notes", "-c", "SELECT 1")
	}
	login(0, now)
	s.Contains(login(2, earlier), "password authentication failed")
}
