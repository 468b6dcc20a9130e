package workload

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// connect sends text to the workload's controller.
func (s subject) connect(t *testing.T, text string) net.Conn {
	// The socket's own path may be too long for an address.
	dir, err := os.Open(s.Path("state/workloads/" + s.Name))
	s.Must(err)
	conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd()))
	s.Must(err, dir.Close())
	t.Cleanup(func() { _ = conn.Close() })
	s.Must(conn.SetDeadline(time.Now().Add(podtest.Timeout)))
	// A refusal may come before the end.
	_, _ = io.WriteString(conn, text)
	return conn
}

// answerOn gives the status of the answer on conn, and its first line.
func (s subject) answerOn(conn net.Conn) string {
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	s.Must(err)
	if response.StatusCode != http.StatusSwitchingProtocols {
		defer func() { _ = response.Body.Close() }()
		reader = bufio.NewReader(response.Body)
	}
	line, _ := reader.ReadString('\n')
	return response.Status + ": " + line
}

const watchRequest = "GET /v1/watch HTTP/1.1\r\n\r\n"

func TestWatchersCannotShutOutARequest(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	turnedAway := 0
	for range 300 {
		answer := s.answerOn(s.connect(t, watchRequest))
		s.Contains(answer, `"phase":"Available"`)
		turnedAway += strings.Count(answer, "200 OK")
	}
	s.Equal(fmt.Sprint(300-turnedAway), "192")
	waiter := s.Command("wait", s.Name)
	s.Must(waiter.Start())
	s.Contains(s.Do(0, "scale", s.Name, "1", "--wait"), "1 of 1 updated, 1 available")
	s.Do(124, "wait", s.Name, "--timeout", "10ms")
	s.Do(0, "stop", s.Name)
	s.Must(waiter.Wait())
}

func TestSilentClientsAreDroppedAndTheNextWaits(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	began, first := time.Now(), s.connect(t, "")
	for range 255 {
		s.connect(t, "")
	}
	s.Contains(s.answerOn(s.connect(t, watchRequest)), "503 Service Unavailable")
	s.Contains(s.Do(0, "scale", s.Name, "1"), "scaled")
	if waited := time.Since(began); waited < 5*time.Second {
		s.Fatalf("client 257 was answered after %v, before any other was dropped", waited)
	}
	s.Contains(s.answerOn(first), "400 Bad Request")
}

func TestARequestIsBounded(t *testing.T) {
	s := newSubject(t, "")
	const refusal = "a request to a controller may be at most 32 MiB"
	files := []string{"--name", s.Name, "pod.yaml"}
	var uses []string
	for i := range 7 {
		uses = append(uses, fmt.Sprintf("{configMapRef: {name: c%d}}", i))
		files = append(files, fmt.Sprint(i, ".json"))
		s.Write(fmt.Sprint(i, ".json"),
			fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c%d"}}`, i)+
				strings.Repeat(" ", 4_000_000))
	}
	large := deployment("replicas: 0", template(idler, "", "envFrom: ["+strings.Join(uses, ", ")+"]"))
	s.Write("pod.yaml", large)
	s.Contains(s.Do(125, append([]string{"apply"}, files...)...), refusal)
	s.apply(0, idlers("replicas: 0", "one"))
	s.Write("pod.yaml", large)
	s.Contains(s.Do(125, append([]string{"apply"}, files...)...), refusal)
	post := func(body string) string {
		head := fmt.Sprintf("POST /v1/scale HTTP/1.1\r\nContent-Length: %d\r\n\r\n", len(body))
		return s.answerOn(s.connect(t, head+body))
	}
	s.Contains(post(strings.Repeat(" ", 33<<20)+`{"number": 1}`), "at most 32 MiB")
	s.Contains(post("nonsense"), "cannot read this request")
	s.Contains(s.answerOn(s.connect(t, "nonsense\n")), "400 Bad Request")
	s.Equal(fmt.Sprint(s.deployment().ObservedGeneration), "1")
}
