package everyday

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"podinit/internal/imagetest"
)

// importImage stores an image of busybox as tool:1. Its entrypoint is `env`.
func (h host) importImage() {
	entries := []string{"bin/busybox=" + h.Read("fs/bin/busybox"), "tmp/"}
	for name := range strings.FieldsSeq("sh env echo cat id pwd touch httpd tty") {
		entries = append(entries, "bin/"+name+"->busybox")
	}
	spec := imagetest.Spec{
		Layers: [][]byte{[]byte(tarOf(h, entries...))},
		Config: `{"Entrypoint": ["env"], "Cmd": ["echo", "default"]}`,
	}
	imagetest.Tags{"tool:1": spec.Build()}.Layout().Write(h.Path("layout"))
	h.Do(0, "image", "import", "layout", "--name", "tool:1")
}

func TestRunFromAnImage(t *testing.T) {
	h := newHost(t)
	h.importImage()
	from := func(args ...string) []string { return append([]string{"run", "--from", "tool:1"}, args...) }
	h.Equal(h.Do(0, from("--rm")...), "default\n")
	h.Equal(h.Do(0, from("--rm", "-e", "A=b", "-u", "5:6", "-w", "/new", "--", "sh", "-c", "echo $A $(id -u) $(pwd) $$ | cat")...)[:9], "b 5 /new ")
	h.Equal(h.Do(0, from("--rm", "--entrypoint", "echo", "--", "$(A)")...), "$(A)\n")
	h.Equal(h.pipe(0, "typed", from("--rm", "-i", "--", "cat")...), "typed")
	h.Contains(h.pipe(0, "", from("--rm", "-it", "--", "tty")...), "/dev/pts/")
	h.Do(3, from("--rm", "--", "sh", "-c", "exit 3")...)
	h.Equal(h.out("ps", "-q"), "")

	h.Write("site/index.html", "served")
	h.Do(0, from("--rm", "-v", "data:/data", "-v", "./made:/made", "-v", "/scratch", "--", "touch", "/data/a", "/made/b", "/scratch/c")...)
	if !h.Exists("state/claims/v1/default/data/a") || !h.Exists("made/b") {
		t.Error("a volume lacks its file")
	}
	h.Contains(h.Do(1, from("--rm", "-v", "./site:/site:ro", "--", "touch", "/site/x")...), "Read-only")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(err, listener.Close())
	address := listener.Addr().String()
	name := strings.TrimSpace(h.out(from("-d", "--grace", "0", "-p", address+":80", "-v", "./site:/site", "--", "httpd", "-f", "-h", "/site")...))
	isServed := func() bool {
		response, err := http.Get(fmt.Sprintf("http://%s/", address))
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		return string(body) == "served"
	}
	h.Await("the page", isServed)
	h.Contains(name, "tool-")
	h.Contains(decode[inspection](h, "inspect", name).Apps[0].ImageID, "sha256:")
	h.Do(0, "stop", name)
	h.Do(0, "start", name)
	h.Await("the page again", isServed)

	h.refused("a command goes after --", from("sh")...)
	h.refused("is not [SOURCE:]PATH[:ro]", from("-v", "data:relative")...)
	h.refused("--volume: needs --from", "run", "-v", "data:/data", "pod.yaml")
}

func TestImageTag(t *testing.T) {
	h := newHost(t)
	h.refused("image tool:1:", "image", "tag", "tool:1", "tool:stable")
	h.importImage()
	h.Contains(h.out("image", "tag", "tool:1", "tool:stable"), " docker.io/library/tool:stable\n")
	h.Equal(words(h.out("__complete", "image", "tag", "tool:")), "tool:1 tool:stable")
	h.Do(0, "image", "rm", "tool:1")
	h.Equal(h.Do(0, "run", "--rm", "--from", "tool:stable"), "default\n")
	h.refused("is not an image reference", "image", "tag", "tool:stable", "Tool")
	h.refused("is a digest", "image", "tag", "tool:stable", "tool@sha256:"+strings.Repeat("0", 64))
}
