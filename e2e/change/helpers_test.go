package change

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// A pod is one whose manifest a test changes.
type pod struct {
	*podtest.Pod
	t *testing.T
}

// idle is an app that ends at once when it is told to.
const idle = "command: [sleep, '999']"

// detach runs a pod as `run -d` does, and waits until it is ready.
func detach(t *testing.T, manifest string, flags ...string) pod {
	t.Helper()
	p := pod{podtest.New(t, manifest, flags...).Keep().Detach(), t}
	p.Do(0, "wait", "--for", "ready", p.Name)
	return p
}

// edit replaces text in the manifest.
func (p pod) edit(oldAndNew ...string) {
	p.t.Helper()
	text := p.Read("pod.yaml")
	for i := 0; i < len(oldAndNew); i += 2 {
		p.Contains(text, oldAndNew[i])
		text = strings.Replace(text, oldAndNew[i], oldAndNew[i+1], 1)
	}
	p.Write("pod.yaml", text)
}

func (p pod) apply(code int, flags ...string) string {
	p.t.Helper()
	return p.Do(code, append([]string{"apply", "pod.yaml", "--name", p.Name}, flags...)...)
}

// in runs a shell command in an app, and returns its output.
func (p pod) in(app, script string) string {
	p.t.Helper()
	return strings.TrimSpace(p.Do(0, "exec", p.Name+"/"+app, "--", "sh", "-c", script))
}

// runs gives the number of each app's latest run, as in "db=1 web=2".
func (p pod) runs(apps ...string) string {
	p.t.Helper()
	var words []string
	for _, app := range apps {
		words = append(words, fmt.Sprint(app, "=", p.Live(app).RestartCount+1))
	}
	return strings.Join(words, " ")
}

// holdings counts what PID 1 holds: its descriptors, its mounts and its children.
func (p pod) holdings() string {
	pid := strconv.Itoa(p.Init())
	mounts, _ := os.ReadFile("/proc/" + pid + "/mountinfo")
	children := 0
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		pids, _ := os.ReadFile("/proc/" + pid + "/task/" + thread.Name() + "/children")
		children += len(strings.Fields(string(pids)))
	}
	const format = "%d descriptors, %d mounts, %d children"
	return fmt.Sprintf(format, p.InitDescriptors(), strings.Count(string(mounts), "\n"), children)
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func accepts(port string) bool {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// savedManifest returns the one from which the pod would start again.
func (p pod) savedManifest() string {
	var saved struct{ Files []struct{ Text []byte } }
	if json.Unmarshal([]byte(p.Read("state/pods/"+p.Name+"/record/resume.json")), &saved) != nil {
		return ""
	}
	return string(saved.Files[0].Text)
}
