package fetch

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/imagetest"
	"podinit/manifest"
)

func trusting(host string) image.Options {
	return image.Options{Registries: map[string]image.Registry{host: {PlainHTTP: true}}}
}

func (s *testStore) tryPull(ctx context.Context, reference string) error {
	held, err := s.Pull(ctx, reference)
	if err == nil {
		image.Release(held.Lease)
	}
	return err
}

func twoLayers() *imagetest.Image { return imagetest.Of(imagetest.Tar("base"), imagetest.Tar("top")) }

func TestPullFollowsATagAndFetchesOnlyWhatIsNew(t *testing.T) {
	first, second := twoLayers(), imagetest.Of(imagetest.Tar("base"), imagetest.Tar("other"))
	server := imagetest.Serve(t, imagetest.Tags{"1": first})
	s, name := newStore(t, trusting(server.Host)), server.Host+"/team/app"
	check(t, s.tryPull(t.Context(), name+":1"), s.tryPull(t.Context(), name+":1"))
	server.Push("1", second)
	check(t, s.tryPull(t.Context(), name+":1"))
	wantLines(t, s.files(name+":1"), "base", "other")
	wantLines(t, s.files(name+":1@"+first.Digest), "base", "top")
	manifests, blobs := server.Count("GET /v2/team/app/manifests/"), server.Count("/blobs/")
	if manifests != 2 || blobs != 5 {
		t.Errorf("fetched %d manifests and %d blobs", manifests, blobs)
	}
	removal, err := s.Prune(false)
	check(t, err)
	wantLines(t, removal.Images, first.ID)
}

func TestLayersDownloadInParallel(t *testing.T) {
	built := twoLayers()
	server := imagetest.Serve(t, imagetest.Tags{"latest": built})
	var both sync.WaitGroup
	both.Add(2)
	server.Inject(imagetest.At("/blobs/", func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if !strings.HasSuffix(r.URL.Path, built.ID) {
			both.Done()
			both.Wait()
		}
		return false
	}))
	s := newStore(t, trusting(server.Host))
	stages := make(chan Stage, 100)
	s.progress = func(p Progress) { stages <- p.Stage }
	check(t, s.tryPull(t.Context(), server.Host+"/app"))
	counts := map[Stage]int{}
	for len(stages) > 0 {
		counts[<-stages]++
	}
	if counts[Waiting] != 2 || counts[Downloading] < 2 || counts[Unpacking] < 2 || counts[Stored] != 2 {
		t.Errorf("progress: %v", counts)
	}
}

func TestPullsAtOnceShareTheWork(t *testing.T) {
	a, b := twoLayers(), imagetest.Of(imagetest.Tar("base"), imagetest.Tar("other"))
	server, root := imagetest.Serve(t, imagetest.Tags{"0": a, "1": b}), t.TempDir()
	var pulls sync.WaitGroup
	errs := make([]error, 6)
	for i := range errs {
		s := storeAt(t, root, trusting(server.Host))
		pulls.Go(func() { errs[i] = s.tryPull(t.Context(), fmt.Sprint(server.Host, "/app:", i%2)) })
	}
	pulls.Wait()
	check(t, errs...)
	s := storeAt(t, root, image.Options{})
	s.wantCounts(2, 3)
	wantLines(t, s.files(server.Host+"/app:0"), "base", "top")
	for _, digest := range append(a.Layers, b.Layers...) {
		if count := server.Count(digest); count != 1 {
			t.Errorf("a layer was downloaded %d times", count)
		}
	}
}

func TestAWaitingPullTakesOverFromACancelledOne(t *testing.T) {
	built := twoLayers()
	server, reached := imagetest.Serve(t, imagetest.Tags{"latest": built}), make(chan struct{})
	server.Inject(imagetest.At(built.Layers[1], imagetest.Hang(reached)))
	s := newStore(t, trusting(server.Host))
	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { first <- s.tryPull(ctx, server.Host+"/app") }()
	<-reached
	_, err := s.Prune(true)
	if _, findErr := s.Find(server.Host + "/app"); err != nil || !errors.Is(findErr, image.ErrNotFound) {
		t.Errorf("amid a pull, prune gave %v and find %v", err, findErr)
	}
	server.Inject(
		imagetest.At(built.ID, func(http.ResponseWriter, *http.Request, []byte) bool { cancel(); return false }),
	)
	check(t, s.tryPull(t.Context(), server.Host+"/app"))
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled pull gave %v", err)
	}
	wantLines(t, s.files(server.Host+"/app"), "base", "top")
	s.wantCounts(1, 2)
}

func TestAFailedPullLeavesNothing(t *testing.T) {
	built := twoLayers()
	index := imagetest.Index(built)
	for name, c := range map[string]struct {
		fault imagetest.Fault
		want  string
	}{
		"a wrong index":    {imagetest.At("/manifests/latest", imagetest.Corrupt), "wrong digest"},
		"a wrong manifest": {imagetest.At(built.Digest, imagetest.Corrupt), "wrong digest"},
		"a wrong config":   {imagetest.At(built.ID, imagetest.Corrupt), "wrong digest"},
		"a wrong layer":    {imagetest.At(built.Layers[1], imagetest.Corrupt), "wrong digest"},
		"a missing layer": {imagetest.At(built.Layers[1], func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
			http.NotFound(w, r)
			return true
		}), "404 not found"},
		"a layer that is always cut": {imagetest.At(built.Layers[1], func(w http.ResponseWriter, _ *http.Request, content []byte) bool {
			_, _ = w.Write(content[:20])
			return true
		}), "cut off"},
		"a layer without end":    {imagetest.At(built.Layers[1], endless), "wrong digest"},
		"a manifest without end": {imagetest.At("/manifests/", endless), "larger than 8 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := imagetest.Serve(t, imagetest.Tags{"latest": index})
			server.Inject(c.fault)
			s := newStore(t, trusting(server.Host))
			wantError(t, s.tryPull(t.Context(), server.Host+"/app"), c.want)
			s.wantCounts(0, 0)
			server.Inject(nil)
			check(t, s.tryPull(t.Context(), server.Host+"/app"))
			wantLines(t, s.files(server.Host+"/app"), "base", "top")
		})
	}
}

func endless(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
	for err := error(nil); err == nil; {
		_, err = w.Write(make([]byte, 64<<10))
	}
	return true
}

func TestAPullOverTheCapDownloadsNoLayer(t *testing.T) {
	built := twoLayers()
	server := imagetest.Serve(t, imagetest.Tags{"latest": built})
	options := trusting(server.Host)
	options.MaxBytes = 100
	wantError(t, newStore(t, options).tryPull(t.Context(), server.Host+"/app"), "images.maxBytes")
	if server.Count(built.Layers[0]) > 0 {
		t.Error("a layer was downloaded")
	}
}

// smallDisk is a tmpfs that is attached nowhere.
func smallDisk(t *testing.T, option, value string) string {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	check(t, err)
	check(t, unix.FsconfigSetString(config, option, value), unix.FsconfigCreate(config))
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	check(t, err, unix.Close(config))
	t.Cleanup(func() { _ = unix.Close(mount) })
	return fmt.Sprint("/proc/self/fd/", mount)
}

// Each disk is a little larger than the last, so every write has its turn to fail.
func TestAFullDiskLeavesNothing(t *testing.T) {
	newStore(t, image.Options{})
	noise := make([]byte, 10<<10)
	_, _ = rand.Read(noise)
	built := imagetest.Of(imagetest.Tar("d/base=x"), imagetest.Tar("d/.wh.base", "big="+hex.EncodeToString(noise)))
	server := imagetest.Serve(t, imagetest.Tags{"latest": built})
	for option, step := range map[string]int{"size": 4096, "nr_inodes": 1} {
		failures := 0
		for ; ; failures++ {
			s := storeAt(t, smallDisk(t, option, fmt.Sprint((failures+2)*step)), trusting(server.Host))
			err := s.tryPull(t.Context(), server.Host+"/app")
			if err == nil {
				s.wantCounts(1, 2)
				break
			}
			wantError(t, err, "no space left on device")
			s.wantCounts(0, 0)
		}
		if failures < 5 {
			t.Errorf("%s: only %d disks were too small", option, failures)
		}
	}
}

// Docker Hub counts a GET of a manifest as a pull, and a HEAD as none. containerd's resolver asks with HEAD.
func TestACurrentImageIsConfirmedWithoutAPull(t *testing.T) {
	index := imagetest.Index(twoLayers())
	server := imagetest.Serve(t, imagetest.Tags{"1": index})
	s, name := newStore(t, trusting(server.Host)), server.Host+"/app"
	check(t, s.tryPull(t.Context(), name+":1"))
	if server.Count("HEAD") != 0 {
		t.Error("a first pull spent a round trip on HEAD")
	}
	server.Inject(imagetest.QuotaSpent)
	check(t, s.tryPull(t.Context(), name+":1"), s.tryPull(t.Context(), name+"@"+index.Digest))
	wantLines(t, s.warnings)
	// No lease is left.
	_, err := s.Prune(true)
	check(t, err)
	s.wantCounts(0, 0)
}

// The distribution specification lets old registries leave the digest out, and containerd allows for 405.
func TestWhereHEADDoesNotHelpGETDoes(t *testing.T) {
	old := twoLayers()
	for name, answer := range map[string]func(http.ResponseWriter){
		"not allowed":     func(w http.ResponseWriter) { w.WriteHeader(http.StatusMethodNotAllowed) },
		"not implemented": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotImplemented) },
		"no digest":       func(w http.ResponseWriter) { w.Header().Del("Docker-Content-Digest") },
		"a bad digest":    func(w http.ResponseWriter) { w.Header().Set("Docker-Content-Digest", "sha256:../x") },
		"a refusal with the old digest": func(w http.ResponseWriter) {
			w.Header().Set("Docker-Content-Digest", old.Digest)
			w.WriteHeader(http.StatusForbidden)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := imagetest.Serve(t, imagetest.Tags{"latest": old})
			s := newStore(t, trusting(server.Host))
			check(t, s.tryPull(t.Context(), server.Host+"/app"))
			server.Push("latest", oneFile("new"))
			server.Inject(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
				if r.Method == http.MethodHead {
					answer(w)
				}
				return r.Method == http.MethodHead
			})
			check(t, s.tryPull(t.Context(), server.Host+"/app"))
			wantLines(t, s.files(server.Host+"/app"), "new")
		})
	}
}

func TestATagThatMovesBackIsFollowed(t *testing.T) {
	first := oneFile("first")
	server := imagetest.Serve(t, nil)
	s := newStore(t, trusting(server.Host))
	for _, built := range []*imagetest.Image{first, oneFile("second"), first} {
		server.Push("latest", built)
		check(t, s.tryPull(t.Context(), server.Host+"/app"))
		wantLines(t, []string{s.image(server.Host + "/app").ID}, built.ID)
	}
}

// podman names what it builds localhost/NAME, and pulls no such image that it has, whatever the policy.
func TestAStoredLocalImageIsNotPulled(t *testing.T) {
	root := t.TempDir()
	storeAt(t, root, image.Options{}).put(imagetest.Tags{
		"localhost/app:latest":      oneFile("a"),
		"localhost:5000/app:latest": oneFile("b"),
	})
	for name, want := range map[string]error{
		"localhost/app":      nil,
		"localhost/other":    image.ErrNeedsFetch,
		"localhost:5000/app": image.ErrNeedsFetch,
	} {
		pod := &manifest.Pod{Apps: []*manifest.App{{Name: "a", Image: name, ImagePullPolicy: manifest.PullAlways}}}
		_, leases, err := image.Resolver{Root: root}.Find(pod)
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
		for _, lease := range leases {
			image.Release(lease)
		}
	}
}
