package kubelet

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// imageConfig is how an image asks to be run.
type imageConfig struct {
	Entrypoint []string `json:",omitempty"`
	Cmd        []string `json:",omitempty"`
	Env        []string `json:",omitempty"`
	User       string   `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`
	StopSignal string   `json:",omitempty"`
}

// busyboxImages are the images that the pods use. All have the same files, but for capableImage.
var busyboxImages = map[string]imageConfig{
	"busybox": {Cmd: []string{"sh"}, Env: []string{"PATH=/bin"}},
	"bare":    {},
	"configured": {
		Entrypoint: []string{"/bin/echo", "entrypoint"},
		Cmd:        []string{"cmd", "$(COLOUR)"},
		Env:        []string{"PATH=/bin", "COLOUR=blue", "SHAPE=round"},
		User:       "app",
		WorkingDir: "/home/app",
		StopSignal: "SIGUSR1",
	},
	"numeric-user": {Env: []string{"PATH=/bin"}, User: "1000:3000"},
	capableImage:   {Env: []string{"PATH=/bin"}},
}

const (
	// capableImage also has /opt/grep, with file capabilities.
	capableImage = "capable"
	// netRaw is the vfs_cap_data that `setcap cap_net_raw+ep` writes.
	netRaw = "\x01\x00\x00\x02" + "\x00\x20\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
)

// WriteImages writes the pods' images into dir as Docker archives, and returns
// their paths by reference. busybox is the path of a static busybox.
func WriteImages(dir, busybox string) (map[string]string, error) {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the applets of %s: %w", busybox, err)
	}
	archives := map[string]string{}
	for name, config := range busyboxImages {
		files := busyboxFiles(program, string(applets))
		if name == capableImage {
			grep := file("opt/grep", 0o755, program)
			grep.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": netRaw}
			files = append(files, directory("opt", 0o755), grep)
		}
		layer, err := pack(files...)
		if err != nil {
			return nil, err
		}
		if archives[reference(name)], err = writeImage(dir, name, config, layer); err != nil {
			return nil, err
		}
	}
	return archives, nil
}

// WritePauseImage writes the image that holds a pod's namespaces open for
// containerd. catatonit is the path of a static catatonit.
func WritePauseImage(dir, catatonit string) error {
	program, err := os.ReadFile(catatonit)
	if err != nil {
		return err
	}
	layer, err := pack(file("pause", 0o755, program))
	if err != nil {
		return err
	}
	_, err = writeImage(dir, "pause", imageConfig{Entrypoint: []string{"/pause", "-P"}}, layer)
	return err
}

func reference(name string) string { return "localhost/" + name + ":1" }

func busyboxFiles(program []byte, applets string) []entry {
	home := directory("home/app", 0o755)
	home.Uid, home.Gid = 1000, 1000
	entries := []entry{
		directory("bin", 0o755), directory("etc", 0o755), directory("home", 0o755), home,
		directory("root", 0o700), directory("tmp", 0o1777),
		file("bin/busybox", 0o755, program),
		file("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n")),
		file("etc/group", 0o644, []byte("root:x:0:\napp:x:1000:\nstaff:x:2000:app\n")),
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			link := tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}
			entries = append(entries, entry{Header: link})
		}
	}
	return entries
}

func writeImage(dir, name string, config imageConfig, layer []byte) (path string, err error) {
	settings, err := json.Marshal(config)
	if err != nil {
		return "", err
	}
	description := fmt.Appendf(
		nil,
		`{"architecture":%q,"os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH,
		settings,
		sha256.Sum256(layer),
	)
	descriptionFile := fmt.Sprintf("%x.json", sha256.Sum256(description))
	index := fmt.Appendf(
		nil,
		`[{"Config":%q,"RepoTags":[%q],"Layers":["layer.tar"]}]`,
		descriptionFile,
		reference(name),
	)
	archive, err := pack(
		file("layer.tar", 0o644, layer),
		file(descriptionFile, 0o644, description),
		file("manifest.json", 0o644, index),
	)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, name+".tar")
	return path, os.WriteFile(path, archive, 0o644)
}

type entry struct {
	tar.Header
	content []byte
}

func file(name string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func directory(name string, mode int64) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

func pack(entries ...entry) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, e := range entries {
		if err := archive.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}
