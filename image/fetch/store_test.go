package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
	"podinit/internal/podtest"
	"podinit/manifest"
)

func TestMain(m *testing.M) {
	// No test may see the logins of whoever runs it.
	imagetest.SetHome("/nonexistent", func(name, value string) { _ = os.Setenv(name, value) })
	os.Exit(m.Run())
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

func wantLines(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("\n got %q\nwant %q", got, want)
	}
}

type testStore struct {
	*image.Store
	*Fetcher
	t        testing.TB
	mutex    sync.Mutex
	warnings []string
}

func newStore(t testing.TB, options image.Options) *testStore {
	return storeAt(t, t.TempDir(), options)
}

func storeAt(t testing.TB, root string, options image.Options) *testStore {
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
	s := &testStore{t: t}
	options.Warn = func(err error) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.warnings = append(s.warnings, err.Error())
	}
	var err error
	s.Store, err = image.Open(root, options)
	check(t, err)
	s.Fetcher = New(s.Store, func(Progress) {})
	return s
}

func (s *testStore) path(parts ...string) string { return s.Dir() + "/" + strings.Join(parts, "/") }

// recordPath is where the store keeps an image's record.
func (s *testStore) recordPath(id string) string {
	return s.path("images", strings.Replace(id, ":", "-", 1))
}

func (s *testStore) tryImport(archive []byte) ([]Added, error) {
	return s.Import(s.t.Context(), image.Source{Stream: bytes.NewReader(archive)}, "")
}

func (s *testStore) put(tags imagetest.Tags) {
	s.t.Helper()
	_, err := s.tryImport(tags.DockerArchive().Tar())
	check(s.t, err)
}

func (s *testStore) image(name string) *manifest.Image {
	s.t.Helper()
	held, err := s.Find(name)
	check(s.t, err)
	image.Release(held.Lease)
	return held.Image
}

// files is what an app would see.
func (s *testStore) files(name string) []string {
	s.t.Helper()
	lines, err := imagetest.Overlaid(s.image(name).Layers)
	check(s.t, err)
	return lines
}

// wantCounts also checks that no unfinished work is left.
func (s *testStore) wantCounts(images, layers int) {
	s.t.Helper()
	for dir, want := range map[string]int{"images": images, "layers": layers, "tmp": 0} {
		if entries, _ := os.ReadDir(s.path(dir)); len(entries) != want {
			s.t.Fatalf("%s holds %v, want %d", dir, entries, want)
		}
	}
	if names, _ := os.ReadDir(s.path("names")); images == 0 && len(names) > 0 {
		s.t.Fatalf("names are left: %v", names)
	}
}

func oneFile(line string) *imagetest.Image { return imagetest.Of(imagetest.Tar(line)) }

func TestFindGivesTheImage(t *testing.T) {
	s := newStore(t, image.Options{})
	built := imagetest.Spec{
		Layers: [][]byte{imagetest.Tar("f=low"), imagetest.Tar("f=top")},
		Config: `{"Entrypoint":["/e"],"Cmd":["c"],"Env":["A=1"],"User":"web:www","WorkingDir":"/w","StopSignal":"SIGQUIT","Labels":null}`,
	}.Build()
	s.put(imagetest.Tags{"redis:latest": built})
	got := s.image("redis")
	want := &manifest.Image{
		ID:     built.ID,
		Name:   "docker.io/library/redis:latest",
		Layers: got.Layers,
		Entrypoint: []string{
			"/e",
		},
		Cmd:        []string{"c"},
		Env:        []string{"A=1"},
		User:       "web:www",
		WorkingDir: "/w",
		StopSignal: "SIGQUIT",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, name := range []string{"redis:latest", "library/redis", "index.docker.io/library/redis", built.ID, built.ID[:12], built.ID[7:19]} {
		wantLines(t, s.files(name), "f=top")
	}
	for _, name := range []string{"redis:7", "localhost/redis", "", "../format", "sha256:", "sha256:../x", built.ID[7:9]} {
		if _, err := s.Find(name); !errors.Is(err, image.ErrNotFound) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestAmbiguousID(t *testing.T) {
	s, tags, seen := newStore(t, image.Options{}), imagetest.Tags{}, map[string]*imagetest.Image{}
	var prefix string
	for n := 0; len(tags) == 0; n++ {
		built := oneFile(fmt.Sprint("f=", n))
		prefix = built.ID[:8]
		if seen[prefix] != nil {
			tags["a"], tags["b"] = built, seen[prefix]
		}
		seen[prefix] = built
	}
	s.put(tags)
	_, err := s.Remove(prefix)
	wantError(t, err, "the ids of 2 images start with")
	s.wantCounts(2, 2)
}

func TestLayersAreSharedAndGoWithTheirLastImage(t *testing.T) {
	s, base := newStore(t, image.Options{}), imagetest.Tar("base=12345")
	s.put(imagetest.Tags{"a": imagetest.Of(base, imagetest.Tar("a=1")), "b": imagetest.Of(base, imagetest.Tar("b=22"))})
	s.wantCounts(2, 3)
	first, err := s.Remove("a")
	check(t, err)
	wantLines(t, s.files("b"), "b=22", "base=12345")
	second, err := s.Remove("b")
	check(t, err)
	if first.Freed != 1 || second.Freed != 7 {
		t.Errorf("freed %d, then %d", first.Freed, second.Freed)
	}
	s.wantCounts(0, 0)
}

func TestOddStacksMount(t *testing.T) {
	s, twice := newStore(t, image.Options{}), imagetest.Tar("d/f=x")
	s.put(imagetest.Tags{
		"repeats": imagetest.Of(twice, twice, imagetest.Tar(".wh.d"), twice),
		"private": imagetest.Of(imagetest.Tar("d/ mode=700"), twice),
		"sticky":  imagetest.Of(imagetest.Tar("d/ mode=1777"), twice),
		"empty":   imagetest.Of(),
	})
	wantLines(t, s.files("repeats"), "d/", "d/f=x")
	wantLines(t, s.files("private"), "d/ mode=700", "d/f=x")
	wantLines(t, s.files("sticky"), "d/ mode=1777", "d/f=x")
	wantLines(t, s.files("empty"))
	if len(s.image("empty").Layers) == 0 {
		t.Error("an empty image would be taken for the host's root")
	}
}

func TestNamesAndPruning(t *testing.T) {
	s, old, current := newStore(t, image.Options{}), oneFile("f=old"), oneFile("f=new")
	s.put(imagetest.Tags{"app:1": old})
	s.put(imagetest.Tags{"app:1": current, "app:2": current, "app:3": current})
	removal, err := s.Remove("app:3")
	check(t, err)
	wantLines(t, slices.Concat(removal.Names, removal.Images), "docker.io/library/app:3")
	list, err := s.List()
	check(t, err)
	wantLines(t, list[0].Names, "docker.io/library/app:1", "docker.io/library/app:2")
	wantLines(t, list[1].Names)
	removal, err = s.Prune(false)
	check(t, err)
	wantLines(t, removal.Images, old.ID)
	wantLines(t, s.files("app:1"), "f=new")
	removal, err = s.Remove(current.ID)
	check(t, err)
	wantLines(t, removal.Names, list[0].Names...)
	s.wantCounts(0, 0)
}

func TestAnImageInUseStays(t *testing.T) {
	s, built := newStore(t, image.Options{}), oneFile("f=x")
	s.put(imagetest.Tags{"app": built})
	held, err := s.Find("app")
	check(t, err)
	if info, err := held.Lease.Stat(); err != nil || !info.Mode().IsRegular() {
		t.Fatalf("the lease is %v, %v", info, err)
	}
	s.put(imagetest.Tags{"app": built})
	for _, target := range []string{"app", built.ID} {
		if _, err := s.Remove(target); !errors.Is(err, image.ErrInUse) {
			t.Fatalf("remove %s: got %v", target, err)
		}
	}
	s.put(imagetest.Tags{"app": oneFile("f=y")})
	_, err = s.Prune(true)
	list, listErr := s.List()
	check(t, err, listErr)
	if len(list) != 1 || !list[0].InUse {
		t.Fatalf("the list is %+v", list)
	}
	wantLines(t, s.files(built.ID), "f=x")
	image.Release(held.Lease)
	_, err = s.Prune(false)
	check(t, err)
	s.wantCounts(0, 0)
}

func TestAddingAndPruningAtOnce(t *testing.T) {
	s, base := newStore(t, image.Options{}), imagetest.Tar("base=x")
	var all sync.WaitGroup
	for worker := range 4 {
		archive := imagetest.Tags{"app": imagetest.Of(base, imagetest.Tar(fmt.Sprint("own=", worker%2)))}.Layout().Tar()
		all.Go(func() {
			for range 8 {
				held, err := s.Load(t.Context(), image.Source{Stream: bytes.NewReader(archive)}, "")
				if err != nil {
					t.Error(err)
					return
				}
				_, err = s.Prune(true)
				_, topErr := os.Stat(held.Image.Layers[0] + "/own")
				_, baseErr := os.Stat(held.Image.Layers[1] + "/base")
				image.Release(held.Lease)
				_, lastErr := s.Prune(true)
				if err = errors.Join(err, topErr, baseErr, lastErr); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	wantLines(t, s.warnings)
	s.wantCounts(0, 0)
}

func TestPruningSparesTheLayersOfAnUnfinishedImage(t *testing.T) {
	s := newStore(t, image.Options{})
	s.progress = func(p Progress) {
		if p.Stage == Stored {
			_, err := s.Prune(true)
			check(t, err)
		}
	}
	s.put(imagetest.Tags{"app": twoLayers()})
	wantLines(t, s.files("app"), "base", "top")
}

func TestReadingMakesNothing(t *testing.T) {
	root := filepath.Join(t.TempDir(), "root")
	s := storeAt(t, root, image.Options{})
	_, findErr := s.Find("app")
	_, removeErr := s.Remove("app")
	_, listErr := s.List()
	_, pruneErr := s.Prune(true)
	check(t, listErr, pruneErr)
	if _, err := os.Stat(
		root,
	); err == nil || !errors.Is(findErr, image.ErrNotFound) ||
		!errors.Is(removeErr, image.ErrNotFound) {
		t.Errorf("stat: %v, find: %v, remove: %v", err, findErr, removeErr)
	}
}

func TestTheStoreIsPrivate(t *testing.T) {
	s := newStore(t, image.Options{})
	check(t, os.Mkdir(s.Dir(), 0o755), os.Chown(s.Dir(), 1000, 1000))
	_, err := s.tryImport(imagetest.Tags{"app": oneFile("f")}.Layout().Tar())
	wantError(t, err, "belongs to user 1000")
	check(t, os.Chown(s.Dir(), 0, 0))
	s.put(imagetest.Tags{"app": oneFile("f")})
	if info, err := os.Stat(s.Dir()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is %v, %v", info.Mode(), err)
	}
}

func TestOtherFormatsAreLeftAlone(t *testing.T) {
	s := newStore(t, image.Options{})
	s.put(imagetest.Tags{"app": oneFile("f")})
	for text, want := range map[string]string{"2\n": "made by a newer podinit (format 2", "": "is damaged"} {
		check(t, os.WriteFile(s.path("format"), []byte(text), 0o600))
		_, err := image.Open(filepath.Dir(s.Dir()), image.Options{})
		wantError(t, err, want)
		_, err = s.Prune(true)
		wantError(t, err, want)
	}
	check(t, os.Remove(s.path("format")))
	_, err := s.tryImport(imagetest.Tags{"other": oneFile("g")}.Layout().Tar())
	wantError(t, err, "is not an image store")
	s.wantCounts(1, 1)
}

func TestADamagedRecord(t *testing.T) {
	for _, text := range []string{"", `{"id":"ID","layers":[]}`, `{"id":"ID","layers":["../../.."]}`} {
		s, built := newStore(t, image.Options{}), oneFile("f")
		s.put(imagetest.Tags{"app": built, "sound": oneFile("g")})
		check(t, os.WriteFile(s.recordPath(built.ID), []byte(strings.Replace(text, "ID", built.ID, 1)), 0o600))
		_, err := s.Find("app")
		wantError(t, err, "is damaged; remove it with `podinit image rm "+image.ShortID(built.ID))
		if list, err := s.List(); len(list) != 1 || err == nil {
			t.Errorf("listed %v, %v", list, err)
		}
		_, err = s.Prune(false)
		check(t, err)
		s.wantCounts(2, 2)
		_, err = s.Remove(image.ShortID(built.ID))
		check(t, err)
		s.wantCounts(1, 1)
	}
}

func BenchmarkFind(b *testing.B) {
	s := newStore(b, image.Options{})
	s.put(imagetest.Tags{"redis:7": imagetest.Of(slices.Repeat([][]byte{imagetest.Tar("f")}, 8)...)})
	for b.Loop() {
		s.image("redis:7")
	}
}
