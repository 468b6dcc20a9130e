package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"podinit/internal/podtest"
)

// archive makes a tar of files, each given by its name. With a prefix, the test
// rootfs goes under it.
func archive(p *podtest.Pod, rootfsPrefix string, files map[string]string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	add := func(name, content string) {
		p.Must(w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := w.Write([]byte(content))
		p.Must(err)
	}
	if rootfsPrefix != "" {
		entries, err := os.ReadDir(p.Path("fs/bin"))
		p.Must(err)
		for _, entry := range entries {
			if name := "bin/" + entry.Name(); entry.Type().IsRegular() {
				add(rootfsPrefix+name, p.Read("fs/"+name))
			} else {
				p.Must(
					w.WriteHeader(
						&tar.Header{Name: rootfsPrefix + name, Typeflag: tar.TypeSymlink, Linkname: "busybox"},
					),
				)
			}
		}
		add(rootfsPrefix+"etc/passwd", p.Read("fs/etc/passwd"))
		add(rootfsPrefix+"etc/group", p.Read("fs/etc/group"))
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		add(name, files[name])
	}
	p.Must(w.Close())
	return out.String()
}

// dockerArchive makes localhost/app:1 from the test rootfs and further layers.
func dockerArchive(p *podtest.Pod, config string, layers ...map[string]string) string {
	files := map[string]string{}
	var names, digests []string
	add := func(layer string) {
		name := fmt.Sprintf("%d.tar", len(names))
		files[name], names = layer, append(names, `"`+name+`"`)
		digests = append(digests, fmt.Sprintf(`"sha256:%x"`, sha256.Sum256([]byte(layer))))
	}
	add(archive(p, "./", nil))
	for _, layer := range layers {
		add(archive(p, "", layer))
	}
	files["manifest.json"] = `[{"Config": "config.json", "RepoTags": ["localhost/app:1"], "Layers": [` + strings.Join(
		names,
		",",
	) + `]}]`
	files["config.json"] = fmt.Sprintf(
		`{"architecture": %q, "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": [%s]}}`,
		runtime.GOARCH,
		config,
		strings.Join(digests, ","),
	)
	return archive(p, "", files)
}

func importImage(p *podtest.Pod, archive string) {
	cmd := p.Command("image", "import", "-")
	cmd.Stdin = strings.NewReader(archive)
	output(p, cmd)
}
