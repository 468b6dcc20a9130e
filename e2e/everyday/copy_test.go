package everyday

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// tarOf makes an archive of entries that are "name=content", "name->target", "name=>other name" or "name/".
func tarOf(h host, entries ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		header, content := &tar.Header{Name: entry, Mode: 0o755, Typeflag: tar.TypeDir}, ""
		if name, text, is := strings.Cut(entry, "="); is && !strings.HasPrefix(text, ">") {
			header.Typeflag, header.Name, header.Size, content = tar.TypeReg, name, int64(len(text)), text
		} else if name, target, is := strings.Cut(entry, "->"); is {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, is := strings.Cut(entry, "=>"); is {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		}
		h.Must(w.WriteHeader(header))
		_, err := w.Write([]byte(content))
		h.Must(err)
	}
	h.Must(w.Close())
	return out.String()
}

func engines() []string {
	if podtest.User() != "" {
		return []string{"fast"}
	}
	return []string{"fast", "libcontainer"}
}

func TestCopyBothWays(t *testing.T) {
	for _, engine := range engines() {
		t.Run(engine, func(t *testing.T) {
			h := newHost(t)
			const volume = "volumes: [{name: d, emptyDir: {mode: 0777}}],"
			h.start("web", pod(volume, mountsData+", securityContext: {runAsUser: 1234}", ""), "--engine", engine)
			large := strings.Repeat("0123456789", 20_000) + strings.Repeat("\x00", 200_000)
			h.Write("site/sub/large", large)
			h.Write("site/odd \xff name", "odd")
			h.Must(os.Symlink("sub/large", h.Path("site/link")), os.Chmod(h.Path("site/sub/large"), 0o640))

			counts := decode[struct{ Files, Bytes int }](h, "cp", "site", "web:/data")
			if counts.Files != 3 || counts.Bytes != len(large)+3 {
				t.Errorf("cp counted %+v", counts)
			}
			h.Equal(h.sh("web", "cd /data/site; stat -c '%u %a %s' sub/large; readlink link; stat -c %u ."),
				"1234 640 400000\nsub/large\n1234\n")
			h.Do(0, "cp", "site/.", "web/main:/tmp")
			h.Do(0, "cp", "site/link", "web:/renamed")
			h.Equal(h.sh("web", "cmp /renamed /tmp/sub/large; stat -c %a /tmp"), "1777\n")
			h.Write("hosts", "10.0.0.1 mounted\n")
			h.Do(0, "cp", "hosts", "web:/etc/hosts")
			h.Equal(h.sh("web", "cat /etc/hosts"), "10.0.0.1 mounted\n")

			h.Do(0, "cp", "web:/data/site", "back")
			h.Do(0, "cp", "web:/data/site", "back")
			h.Equal(h.Read("back/link")+h.Read("back/odd \xff name")+h.Read("back/site/odd \xff name"), large+"oddodd")
			h.pipe(0, h.out("cp", "web:/data/site/sub", "-"), "cp", "-", "web:/data/new")
			h.sh("web", "cmp /renamed /data/new/sub/large")

			h.refused("/missing: no such file", "cp", "web:/missing", ".")
			h.refused("missing: no such file", "cp", "missing", "web:/")
			h.refused("there is no directory /no/such", "cp", "hosts", "web:/no/such/place")
			h.refused("there is no such directory", "cp", "hosts", "web:/nothing/")
			h.refused("a directory cannot replace a file", "cp", "site", "web:/renamed")
		})
	}
}

func TestCopyStaysInTheRootAndTheDestination(t *testing.T) {
	h := newHost(t)
	h.Write("outside/secret", "the host's")
	h.start("web", pod("", "", "mkdir /out; ln -s "+h.Path("outside")+" /absolute; ln -s ../../../../../../.."+
		h.Path("outside")+" /relative; ln -s "+h.Path("outside")+" /out/dir; mkdir -p /in/dir; echo planted >/in/dir/secret"))
	h.Write("file", "new")
	for _, dir := range []string{"/absolute", "/relative", "/../../.." + h.Path("outside"), "/proc/self/root" + h.Path("outside")} {
		h.Do(125, "cp", "web:"+dir+"/secret", "taken")
		h.Do(125, "cp", "file", "web:"+dir+"/secret")
	}
	h.refused("a file of the kernel's", "cp", "web:/proc/1/environ", "taken")
	h.refused("a device or a socket", "cp", "web:/dev/zero", "taken")
	h.Contains(h.pipe(125, tarOf(h, "../up=x"), "cp", "-", "web:/tmp"), "leads out of its tree")

	// The first copy leaves a link on the host, which the second would write through.
	h.Do(0, "cp", "web:/out/.", "dest")
	h.refused("a symbolic link is in the way", "cp", "web:/in/.", "dest")
	h.Equal(h.Read("outside/secret")+h.Read("taken"), "the host's")
}

func TestCopyNeedsNoProgramAndKeepsToReadOnlyMounts(t *testing.T) {
	h := newHost(t)
	h.start("web", pod("", "", ""))
	h.sh("web", "echo suid >/tool; chmod 4755 /tool; rm /bin/tar /bin/cp /bin/cat /bin/sh")
	h.Do(0, "cp", "web:/tool", ".")
	if info, err := os.Stat(h.Path("tool")); err != nil || info.Mode() != 0o755 {
		t.Errorf("the copy is %v, %v", info, err)
	}
	const sealed = "securityContext: {readOnlyRootFilesystem: true}, volumeMounts: [{name: t, mountPath: /tmp}]"
	h.start("sealed", pod("volumes: [{name: t}],", sealed, ""))
	h.refused("read-only file system", "cp", "tool", "sealed:/")
	h.Do(0, "stop", "sealed")
	h.refused("has ended", "cp", "sealed:/etc/passwd", ".")
}

func TestCopyAndExecWithoutIsolation(t *testing.T) {
	h := newHost(t)
	p := podtest.Start(t, "apps: [{name: main, command: [sleep, '1000']}]", "--isolation", "none")
	p.Await("the app", func() bool { return p.Command("exec", "--", "true").Run() == nil })
	h.Write("file", "text")
	p.Do(0, "cp", h.Path("file"), "main:"+h.Path("copy"))
	h.Equal(h.Read("copy"), "text")
	h.Equal(p.Do(0, "exec", "-u", "1234:5678", "--", "sh", "-c", "id -u; id -g"), "1234\n5678\n")
}

func TestCopyFromAHeldPod(t *testing.T) {
	h := newHost(t)
	h.Write("held.yaml", "apps: [{name: main, rootfs: fs, command: [sh, -c, 'echo evidence >/core; exit 1']}]")
	h.Do(0, "run", "-d", "--hold", "held.yaml")
	h.Await("the hold", func() bool { return strings.Contains(h.out("ps"), "Held") })
	h.Do(0, "cp", "held:/core", ".")
	h.Equal(h.Read("core"), "evidence\n")
	h.Do(0, "cp", "core", "held:/again")
	h.Equal(h.out("exec", "-u", "5", "held", "--", "sh", "-c", "id -u; cat /again"), "5\nevidence\n")
}
