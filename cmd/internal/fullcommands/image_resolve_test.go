package fullcommands

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"podinit/image"
	"podinit/image/fetch"
	"podinit/stage0/config"

	"podinit/internal/imagetest"
	"podinit/manifest"
	"podinit/manifest/loader"
)

// resolve takes apps as IMAGE or IMAGE,POLICY. It says what each got, as the
// files of its top layer or "host", after anything that went to stderr.
func (b *imageBench) resolve(apps, flags string) (outcome string, leases []*os.File) {
	b.t.Helper()
	text := "apps:\n- {name: plain, command: [x]}\n"
	for i, app := range strings.Fields(apps) {
		name, policy, _ := strings.Cut(app, ",")
		text += fmt.Sprintf("- {name: a%d, command: [x], image: %q, imagePullPolicy: %s}\n", i, name, policy)
	}
	source := manifest.Source{File: "pod.yaml", Text: []byte(text)}
	pod, _, err := loader.Load([]manifest.Source{source}, manifest.Options{}, nil)
	if err != nil {
		b.t.Fatal(err)
	}
	var out bytes.Buffer
	warn := func(message string) { out.WriteString("podinit: warning: " + message + "\n") }
	operator, err := config.Load("config.yaml")
	if err != nil {
		b.t.Fatal(err)
	}
	resolver := image.Resolver{
		Root:     "state",
		Options:  operator.Images,
		Mappings: strings.Fields(strings.ReplaceAll(flags, "--image", "")),
		Warn:     warn,
		Fetch:    fetch.Session{Note: func(string) {}, Warn: warn},
	}
	if leases, err = resolver.Resolve(pod); err != nil {
		return out.String() + err.Error(), nil
	}
	var got []string
	for _, app := range pod.Apps[1:] {
		files := []string{"host"}
		if len(app.Resolved.Layers) > 0 {
			files, _ = imagetest.Snapshot(app.Resolved.Layers[0])
		}
		got = append(got, files...)
	}
	return out.String() + strings.Join(got, " "), leases
}

// wantResolved matches the whole outcome, or its start if want ends in "...".
func (b *imageBench) wantResolved(apps, flags, want string) {
	b.t.Helper()
	got, leases := b.resolve(apps, flags)
	if start, partial := strings.CutSuffix(want, "..."); got != want && (!partial || !strings.HasPrefix(got, start)) {
		b.t.Errorf("%s with %q:\n got %s\nwant %s", apps, flags, got, want)
	}
	for _, lease := range leases {
		_ = lease.Close()
	}
}

func TestPullPolicies(t *testing.T) {
	old := imageWith("old")
	b := newImageBench(t, imagetest.Tags{"latest": old})
	b.wantResolved("other app,Never", "", `app "a1": image app is not in the store, and imagePullPolicy is Never...`)
	if _, err := os.Stat("state"); err == nil || b.server.Count("") > 0 {
		t.Fatal("a pod that cannot start pulled an image")
	}
	b.wantResolved("app", "", "old")
	b.server.Push("latest", imageWith("new"))
	requests := b.server.Count("")
	stored := "app,IfNotPresent docker.io/library/app:latest,Never app@" + old.Digest + ",Always " + old.ID + ",Always"
	b.wantResolved(stored, "", "old old old old")
	b.wantResolved("app,Always", "--image app=app", "old")
	if b.server.Count("") != requests {
		t.Error("the registry was asked about a stored image")
	}
	b.wantResolved("app,Never app,Always", "", "new new")
	b.server.Close()
	const want = "connection refused; imagePullPolicy is Always, so to run the stored image give --image app=app"
	if got, _ := b.resolve("app,Always", ""); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestImageMappings(t *testing.T) {
	b := newImageBench(t, imagetest.Tags{"2": imageWith("pulled")})
	layout := imagetest.Tags{"v1": imageWith("one"), "web:latest": imageWith("two")}.Layout()
	layout.Write("layout")
	aci := imagetest.ACI(`"name":"example.test/worker"`, "rootfs/aci")
	aciID := fmt.Sprintf("sha512-%x", sha512.Sum512(aci))
	imagetest.Files{"fs/mine": nil, "app.tar.gz": imagetest.Gzip(layout.Tar()), "w.aci": aci}.Write(".")
	if err := os.Symlink("/", "up"); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"web db", "--image *=/", "host host"},
		{"web db", "--image *=fs --image docker.io/library/db:latest=/", "mine host"},
		{"web db", "--image web=app.tar.gz --image db=oci:layout:v1", "two one"},
		{"web,Never", "--image web=layout", "two"},
		{"web", "--image web=other:2", "pulled"},
		{aciID, "", `app "a0": image ` + aciID + " is not in the store..."},
		{aciID, "--image " + aciID[:20] + "=w.aci", "aci"},
		{aciID[:30], "", "aci"},
		{"web", "--image web=fs --image wbe=/", "podinit: warning: --image: no app has the image wbe\nmine"},
		{"db", "--image db=layout", `app "a0": --image db=layout: it holds 2 images...`},
		{"web", "--image web=up", `app "a0": --image web=up: that is the host's root; if you mean it, write /`},
		{"web", "--image web=./typo", `app "a0": --image web=./typo: no such file or directory`},
		{"web", "--image web=typo.tar", `app "a0": --image web=typo.tar: no such file or directory`},
		{"web", "--image web=", `--image: "web=" is not REF=SOURCE...`},
		{"web", "--image web=/ --image web:latest=fs", "--image: web:latest is given twice"},
		{"Web", "", `app "a0": pull Web: "Web" is not an image reference...`},
	} {
		b.wantResolved(c[0], c[1], c[2])
	}
	b.expect(0, "import w.aci")
	b.wantResolved("example.test/worker,Always", "", "aci")
}

func TestAPodWithoutImagesTouchesNothing(t *testing.T) {
	b := newImageBench(t, nil)
	imagetest.Files{"state/images/format": []byte("9")}.Write(".")
	b.wantResolved("", "", "")
}

func TestImagesArePulledInParallelAndLeased(t *testing.T) {
	b := newImageBench(t, imagetest.Tags{"1": imageWith("one"), "2": imageWith("two")})
	var both sync.WaitGroup
	both.Add(2)
	b.server.Inject(imagetest.At("/manifests/", func(http.ResponseWriter, *http.Request, []byte) bool {
		both.Done()
		both.Wait()
		return false
	}))
	got, leases := b.resolve("app:1 app:2 app:1", "")
	if got != "one two one" || len(leases) != 2 {
		t.Fatalf("got %q and %d leases", got, len(leases))
	}
	b.expect(125, "rm app:1", "image app:1: is in use by a running pod")
	b.expect(0, "ls", "  yes\n")
	for _, lease := range leases {
		_ = lease.Close()
	}
	b.expect(0, "rm app:1 app:2")
}

func TestAnUnusedWildcardDrawsAWarning(t *testing.T) {
	b := newImageBench(t, nil)
	b.wantResolved("", "--image *=busybox", "podinit: warning: --image: no app has an image, so busybox is not used\n")
	b.wantResolved("", "--image *=/", "")
}
