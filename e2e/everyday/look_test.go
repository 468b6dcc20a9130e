package everyday

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

type inspection struct {
	Kind, Namespace string
	Pid             int
	Apps            []struct {
		Name, ImageID string
		Pid           int
		Mounts        []struct{ Path, Type, Source string }
	}
	Pods []inspection
}

func TestInspectAPod(t *testing.T) {
	h := newHost(t)
	h.start("db", `apiVersion: v1
kind: Secret
metadata: {name: s}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: shop}
spec:
  volumes: [{name: d, persistentVolumeClaim: {claimName: data}}, {name: s, secret: {secretName: s}}]
  containers:
  - name: main
    rootfs: fs
    command: [sleep, "1001"]
    env: [{name: PLAIN, value: "007"}, {name: PASSWORD, valueFrom: {secretKeyRef: {name: s, key: password}}}]
    volumeMounts:
    - {name: d, mountPath: /data}
    - {name: d, mountPath: /own, subPathExpr: $(PASSWORD)}
    - {name: s, mountPath: /secret}
`, "--grace", "0")
	got := decode[inspection](h, "inspect", "db")
	command, err := os.ReadFile("/proc/" + strconv.Itoa(got.Apps[0].Pid) + "/cmdline")
	h.Must(err)
	h.Equal(string(command), "sleep\x001001\x00")
	h.Equal(got.Apps[0].Mounts[0].Source, h.Path("state/claims/v1/shop/data"))
	for range []string{"running", "stopped"} {
		text := h.out("inspect", "db") + h.out("inspect", "db", "-o", "json")
		h.Contains(text, "namespace: shop\n", `value: "007"`, "value: (secret)", "type: files")
		if strings.Contains(text, "s3cret") || strings.Contains(text, "czNjcmV0") {
			t.Errorf("a secret is in:\n%s", text)
		}
		h.Do(0, "stop", "db")
	}
}

type topNode struct {
	Kind, Name  string
	Ready       int
	CPUPercent  float64
	MemoryBytes int
	Children    []topNode
}

func TestInspectAndTopOfAWorkload(t *testing.T) {
	h := newHost(t)
	h.start("web", deployment("name: web", 2, "", ""))
	h.start("busy", pod("", "", "while :; do :; done &"), "-n", "lab")
	if got := decode[inspection](h, "inspect", "web"); got.Kind != "Deployment" || len(got.Pods) != 2 || got.Pods[1].Apps[0].Pid == 0 {
		t.Errorf("inspect gives %+v", got)
	}
	tree := decode[[]topNode](h, "top", "--interval", "300ms")
	if len(tree) != 2 || tree[0].Ready != 2 || len(tree[0].Children) != 2 || tree[1].CPUPercent == 0 || tree[1].MemoryBytes == 0 {
		t.Errorf("top gives %+v", tree)
	}
	h.Contains(words(h.out("top", "busy", "--interval", "100ms")),
		"NAMESPACE NAME STATE READY RESTARTS CPU MEMORY lab pod/busy Running 1/1 0", "└─ main running for")
}

func TestLogsOfSeveralTargets(t *testing.T) {
	h := newHost(t)
	h.start("a", pod("", "", "echo first; until [ -e /go ]; do touch /tmp/ready; sleep 0.05; done; echo third"))
	h.start("b", deployment("name: b", 1, "", "echo second"), "-n", "shop")
	h.Await("the second line", func() bool { return h.out("logs", "b") != "" })
	between := time.Now().Format(time.RFC3339Nano)
	messages := func(args ...string) (text string) {
		for line := range strings.Lines(h.out(append([]string{"logs"}, args...)...)) {
			text += line[strings.LastIndexByte(line, ' ')+1:]
		}
		return words(text)
	}
	followed := h.Command("logs", "-f", "a", "b")
	var out strings.Builder
	followed.Stdout = &out
	h.Must(followed.Start())
	h.sh("a", "touch /go")
	h.Await("the third line", func() bool { return messages("a") == "first third" })

	h.Equal(messages("a", "b", "a"), "first second third")
	h.Equal(messages("a", "b", "--tail", "1"), "third")
	h.Equal(messages("a", "--until", between), "first")
	h.Equal(messages("a", "b", "-f", "--until", between), "first second")
	h.Equal(messages("a", "--since", "1d"), "first third")
	h.Equal(messages("a", "--since", "2020-01-02"), "first third")
	h.Equal(messages("a", "-f", "--since", between, "--until", time.Now().Add(time.Second).Format(time.RFC3339Nano)), "third")
	h.refused(`named "c"`, "logs", "a", "c")
	h.Do(0, "stop", "a", "b")
	h.Must(followed.Wait())
	h.Contains(words(out.String()), "a/main | first", ".shop/main | second", "a/main | third")
}
