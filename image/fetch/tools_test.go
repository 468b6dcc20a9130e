package fetch

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", "umask 022\n"+script)
	command.Dir, command.Env = dir, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	// What podman mounts must go when it does.
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// buildWithUmoci leaves a layout "oci" with the tag 1, and returns its files as umoci unpacks them.
func buildWithUmoci(t *testing.T) (dir string, files []string) {
	newStore(t, image.Options{})
	podtest.Need(t, "umoci", "skopeo", "setcap", "busybox")
	dir = t.TempDir()
	shell(t, dir, `
		umoci init --layout oci; umoci new --image oci:1; umoci unpack --image oci:1 b
		(cd b/rootfs; mkdir -p bin tmp home/web gone/deep swap; chmod 1777 tmp; chown 33:34 home/web
		 cp "$(command -v busybox)" bin/ping; setcap cap_net_raw=ep bin/ping; ln bin/ping bin/sh; ln -s /bin sbin
		 echo x >bin/su; chmod 4755 bin/su; mkfifo pipe; touch gone/deep/f home/web/old "home/$(printf '%0200d' 7) é")
		umoci repack --refresh-bundle --image oci:1 b
		(cd b/rootfs; rm -r gone swap home/web/old; echo file >swap; echo new >home/web/new)
		umoci repack --image oci:1 b
		mkdir extra; echo y >extra/only; umoci insert --image oci:1 --opaque extra /tmp
		umoci config --image oci:1 --config.cmd sh
		umoci unpack --image oci:1 want`)
	files, err := imagetest.Snapshot(dir + "/want/rootfs")
	check(t, err)
	if all := strings.Join(
		files,
		"\n",
	); !strings.Contains(all, "security.capability") ||
		!slices.Contains(files, "bin/sh=>bin/ping") {
		t.Fatalf("umoci unpacked:\n%s", all)
	}
	return dir, files
}

func TestArchivesOfRealTools(t *testing.T) {
	dir, want := buildWithUmoci(t)
	const name = "localhost/oci:1"
	podman := "podman --root $PWD/pm --runroot /run/pm --tmpdir /run/pm-tmp --storage-driver vfs --events-backend none"
	for _, c := range []struct{ file, script string }{
		{"oci", ""},
		{"skopeo-docker.tar", "skopeo copy -q oci:oci:1 docker-archive:skopeo-docker.tar:" + name},
		{"skopeo-zstd.tar", "skopeo copy -q --dest-compress-format zstd docker-archive:skopeo-docker.tar oci-archive:skopeo-zstd.tar:" + name},
		{"podman-docker.tar", "mount -t tmpfs tmpfs /run; " + podman + " load -q -i skopeo-docker.tar; " + podman + " save -q -o podman-docker.tar " + name},
		{"podman-oci.tar", "mount -t tmpfs tmpfs /run; " + podman + " save -q --format oci-archive -o podman-oci.tar " + name},
	} {
		t.Run(c.file, func(t *testing.T) {
			if strings.HasPrefix(c.file, "podman") {
				podtest.Need(t, "podman")
			}
			shell(t, dir, c.script)
			s := newStore(t, image.Options{})
			_, err := s.Import(t.Context(), image.Source{Path: dir + "/" + c.file}, "")
			check(t, err)
			wantLines(t, s.files(name), want...)
		})
	}
}

// startRegistry runs Debian's docker-registry, and returns its address.
func startRegistry(t *testing.T, dir, moreConfig string) string {
	podtest.Need(t, "docker-registry")
	config := t.TempDir() + "/config.yml"
	check(
		t,
		os.WriteFile(
			config,
			fmt.Appendf(
				nil,
				"version: 0.1\nstorage: {filesystem: {rootdirectory: %s/registry}}\nhttp: {addr: '127.0.0.1:0'}\n%s",
				dir,
				moreConfig,
			),
			0o600,
		),
	)
	command := exec.CommandContext(t.Context(), "docker-registry", "serve", config)
	log, err := command.StderrPipe()
	check(t, err, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	listening := regexp.MustCompile(`listening on ([0-9.:]+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return match[1]
		}
	}
	t.Fatal("docker-registry did not start")
	return ""
}

func TestDockerRegistry(t *testing.T) {
	dir, want := buildWithUmoci(t)
	open := startRegistry(t, dir, "")
	several := imagetest.Index(forPlatform("linux/mips"), forPlatform(platformName(hostPlatform())))
	imagetest.Tags{"1": several}.Layout().Write(dir + "/several")
	shell(t, dir, strings.ReplaceAll(`
		push() { skopeo copy -q --dest-tls-verify=false "$@"; }
		push oci:oci:1 docker://HOST/app:oci; push --format v2s2 oci:oci:1 docker://HOST/app:docker
		push --all oci:several:1 docker://HOST/several:oci; push --all --format v2s2 oci:several:1 docker://HOST/several:docker`, "HOST", open))
	for _, tag := range []string{"oci", "docker"} {
		s := newStore(t, trusting(open))
		check(t, s.tryPull(t.Context(), open+"/app:"+tag), s.tryPull(t.Context(), open+"/several:"+tag))
		wantLines(t, s.files(open+"/app:"+tag), want...)
		wantLines(t, s.files(open+"/several:"+tag), "for="+platformName(hostPlatform()))
	}
	s := newStore(t, trusting(open))
	check(t, s.tryPull(t.Context(), open+"/several@"+several.Digest))
	wantError(t, s.tryPull(t.Context(), open+"/app:nope"), `404 not found ("manifest unknown")`)
	wantError(t, newStore(t, image.Options{}).tryPull(t.Context(), open+"/app:oci"), "set plainHTTP")

	// The password is "secret".
	check(
		t,
		os.WriteFile(
			dir+"/htpasswd",
			[]byte("ann:$2b$04$m3puHOWml.hovENBZESxmOyxpgzNeOGFwreTylD5CiL6Ew3F5owtW\n"),
			0o600,
		),
	)
	guarded := startRegistry(t, dir, "auth: {htpasswd: {realm: test, path: "+dir+"/htpasswd}}")
	imagetest.Files{
		"docker-credential-test": []byte(
			"#!/bin/sh\n[ \"$1 $(cat)\" = 'get " + guarded + "' ] && echo '{\"Username\":\"ann\",\"Secret\":\"secret\"}'",
		),
	}.Write(
		dir,
	)
	check(t, os.Chmod(dir+"/docker-credential-test", 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	login := func(text string) string {
		return `{"auths":{"HOST":{"auth":"` + base64.StdEncoding.EncodeToString([]byte(text)) + `"}}}`
	}
	for config, wantFault := range map[string]string{
		login("ann:secret"):               "",
		`{"credHelpers":{"HOST":"test"}}`: "",
		`{"credsStore":"test"}`:           "",
		`{"auths":{"HOST/several":{"username":"ann","password":"secret"},"HOST":{"username":"bob","password":"x"}}}`: "",
		`{}`:                      "log in with `docker login " + guarded,
		login("ann:wrong"):        "check the name and the stored login",
		`{"credsStore":"absent"}`: "docker-credential-absent",
		`{"auths":`:               "read the login for " + guarded,
	} {
		t.Setenv(
			"DOCKER_CONFIG",
			imagetest.Files{"config.json": []byte(strings.ReplaceAll(config, "HOST", guarded))}.Write(t.TempDir()),
		)
		if err := newStore(t, trusting(guarded)).tryPull(t.Context(), guarded+"/several:oci"); wantFault != "" {
			wantError(t, err, wantFault)
		} else if err != nil {
			t.Errorf("%s: %v", config, err)
		}
	}
}

func TestSparseFilesOfGNUTar(t *testing.T) {
	dir := t.TempDir()
	shell(
		t,
		dir,
		"mkdir fs; truncate -s 1M fs/f; echo end >>fs/f; tar -C fs -Scf gnu --format=gnu f; tar -C fs -Scf pax --format=pax f",
	)
	want, err := imagetest.Snapshot(dir + "/fs")
	check(t, err)
	for _, format := range []string{"gnu", "pax"} {
		layer, err := os.ReadFile(dir + "/" + format)
		check(t, err)
		s, tags := newStore(t, image.Options{}), imagetest.Tags{"app": imagetest.Of(layer)}
		s.put(tags)
		wantLines(t, s.files("app"), want...)
		// The holes count, though the archive does not carry them.
		_, err = newStore(t, image.Options{MaxBytes: 1 << 19}).tryImport(tags.Layout().Tar())
		wantError(t, err, "images.maxBytes")
	}
}
