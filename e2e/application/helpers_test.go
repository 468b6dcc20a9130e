package application

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/manifest"
)

// A lab is a state root of its own, with a folder "app" for manifests. Its pods have the directory "v" at /v.
type lab struct{ *podtest.Pod }

// newLab removes all that is left when the test ends.
func newLab(t *testing.T) lab {
	t.Parallel()
	l := lab{podtest.New(t, "")}
	t.Cleanup(func() {
		for _, dir := range []string{"workloads", "pods"} {
			left, _ := filepath.Glob(l.Path("state/" + dir + "/*"))
			for _, path := range left {
				id := manifest.ParseKey(filepath.Base(path))
				_ = l.Command("rm", "--force", "-n", id.Namespace, id.Name).Run()
			}
		}
		l.Await("the controllers to end", func() bool { return len(l.Parents()) == 0 })
	})
	return l
}

// put writes a manifest. In it, V stands for the directory "v", and IDLE for a loop that notices signals.
func (l lab) put(name string, documents ...string) {
	text := strings.Join(documents, "\n---\n") + "\n"
	text = strings.NewReplacer("path: V", "path: "+l.Path("v"), "IDLE", "while :; do sleep 0.05; done").Replace(text)
	l.Write(name, text)
}

func (l lab) remove(name string) { l.Must(os.Remove(l.Path(name))) }

// apply runs `podinit apply`, with the test's root filesystem for every image.
func (l lab) apply(code int, args ...string) string {
	return l.Do(code, slices.Concat([]string{"apply", "--image", "*=./fs"}, args)...)
}

// podSpec has one container, which notes each of its starts in v/NAME with the value of $NOTE, and then runs script.
func podSpec(name, script, podFields, containerFields string) string {
	command := fmt.Sprintf(`trap 'exit 0' TERM; echo "start $NOTE" >> /v/%s; touch /ready; %s`, name, script)
	return fmt.Sprintf(`{volumes: [{name: v, hostPath: {path: V}}], %s containers: [{name: main, image: "base:1",
    command: [sh, -c, %q], volumeMounts: [{name: v, mountPath: /v}],
    readinessProbe: {exec: {command: [test, -e, /ready]}, periodSeconds: 0.05},
    %s}]}`, podFields, command, containerFields)
}

func workload(apiVersion, kind, name, specFields, podSpec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n"+
		"  template:\n   metadata: {labels: {app: %[3]s}}\n   spec: %[5]s", apiVersion, kind, name, specFields, podSpec)
}

func selecting(name string) string { return "selector: {matchLabels: {app: " + name + "}}" }

func deployment(name, containerFields string) string {
	return workload("apps/v1", "Deployment", name, selecting(name), podSpec(name, "IDLE", "", containerFields))
}

func job(name, script, containerFields string) string {
	return workload("batch/v1", "Job", name, "backoffLimit: 0", podSpec(name, script, "restartPolicy: Never,", containerFields))
}

func pod(name, containerFields string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: %s", name,
		podSpec(name, "IDLE", "", containerFields))
}

func nativePod(name, script string) string {
	return fmt.Sprintf(`name: %s
volumes: [{name: v, hostPath: {path: V}}]
apps: [{name: main, image: "base:1", volumeMounts: [{name: v, mountPath: /v}], command: [sh, -c, %q]}]`,
		name, fmt.Sprintf(`trap 'exit 0' TERM; echo start >> /v/%s; %s`, name, script))
}

// withClaim gives a manifest's container the claim at /data.
func withClaim(manifest, claim string) string {
	return strings.NewReplacer(
		"volumes: [", "volumes: [{name: data, persistentVolumeClaim: {claimName: "+claim+"}}, ",
		"volumeMounts: [", "volumeMounts: [{name: data, mountPath: /data}, ",
	).Replace(manifest)
}

func configMap(name, note string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {NOTE: %s}", name, note)
}

func secret(name, note string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {NOTE: %s}", name, note)
}

func claim(name string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: " + name + "}\nspec: {accessModes: [ReadWriteOnce]}"
}

func service(name, specFields string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {selector: {app: %[1]s}, %s}",
		name, specFields)
}

const (
	usesSettings = "envFrom: [{configMapRef: {name: settings}}]"
	usesKeys     = "envFrom: [{secretRef: {name: keys}}]"
)

// starts waits until a member has noted exactly these starts.
func (l lab) starts(name string, notes ...string) {
	var want string
	for _, note := range notes {
		want += strings.TrimSpace("start "+note) + "\n"
	}
	read := func() string { return strings.ReplaceAll(l.Read("v/"+name), " \n", "\n") }
	l.Await(name+" to start", func() bool { return len(read()) >= len(want) })
	l.Equal(read(), want)
}

// stored lists the workloads, and the pods that are not a workload's, by their keys.
func (l lab) stored() string {
	var keys []string
	workloads, _ := os.ReadDir(l.Path("state/workloads"))
	for _, w := range workloads {
		keys = append(keys, w.Name())
	}
	saved, _ := filepath.Glob(l.Path("state/pods/*/*/resume.json"))
	for _, path := range saved {
		keys = append(keys, "pod/"+filepath.Base(filepath.Dir(filepath.Dir(path))))
	}
	return strings.Join(keys, " ")
}

// claims lists those of the default namespace.
func (l lab) claims() string {
	return strings.Join(strings.Fields(strings.ReplaceAll(l.Do(0, "volume", "ls", "-q"), "default/", "")), " ")
}

// generation counts the changes that a workload has had.
func (l lab) generation(name string) string {
	var object struct{ Metadata struct{ Generation int } }
	l.Must(json.Unmarshal([]byte(l.Do(0, "status", name, "-o", "json")), &object))
	return strconv.Itoa(object.Metadata.Generation)
}

func (l lab) lacks(text string, parts ...string) {
	for _, part := range parts {
		if strings.Contains(text, part) {
			l.Fatalf("%q is in %q", part, text)
		}
	}
}

// listen takes a port of the loopback address, until the listener is closed.
func (l lab) listen() (listener net.Listener, port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	l.Must(err)
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func (l lab) freePort() string {
	listener, port := l.listen()
	l.Must(listener.Close())
	return port
}
