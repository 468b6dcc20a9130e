package delivery

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/envfile"
	"podinit/manifest"
)

type testMachine struct {
	*testing.T
	dir     *os.Root
	listing Listing
}

func newMachine(t *testing.T) *testMachine {
	dir, err := os.OpenRoot(t.TempDir())
	m := &testMachine{T: t, dir: dir}
	m.must(err)
	t.Cleanup(func() { _ = dir.Close() })
	return m
}

func (m *testMachine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// plan takes words of NAME=CONTENT. The manifests, which end in .yaml, are in the folder app.
func (m *testMachine) plan(files string, trees ...Path) (*Plan, func(Path) (io.ReadCloser, error)) {
	offer := &Offer{Listing: Listing{Trees: trees, Files: map[Path]File{}}, Operands: []Path{"app"}}
	contents := map[Path]string{}
	uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
	for word := range strings.FieldsSeq(files) {
		name, content, _ := strings.Cut("app/"+word, "=")
		file := File{Mode: unix.S_IFREG | 0o644, UID: uid, GID: gid, IsManifest: path.Ext(name) == ".yaml"}
		file.Digest, file.Size, _ = Digest(strings.NewReader(content))
		offer.Files[Path(name)], contents[Path(name)] = file, content
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			offer.Files[Path(dir)] = File{Mode: unix.S_IFDIR | 0o755, UID: uid, GID: gid}
		}
	}
	open := func(name Path) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(contents[name])), nil }
	return NewPlan(m.dir, m.listing.Files, offer), open
}

// deliver checks the files that the machine has afterwards, those that were sent, and the trees that were kept.
func (m *testMachine) deliver(files, want string, trees ...Path) {
	m.Helper()
	plan, open := m.plan(files, trees...)
	m.must(plan.Install(m.dir, open))
	plan.Record(&m.listing)
	var found []string
	m.must(fs.WalkDir(m.dir.FS(), "app", func(name string, entry fs.DirEntry, err error) error {
		if text, readErr := m.dir.ReadFile(name); readErr == nil {
			found = append(found, strings.TrimPrefix(name, "app/")+"="+string(text))
		}
		return err
	}))
	got := fmt.Sprintf("%s; %d sent; kept %v", strings.Join(found, " "), len(plan.Wanted()), plan.Kept)
	if got != want {
		m.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyWhatDiffersIsSentAndWhatHasGoneIsRemoved(t *testing.T) {
	m := newMachine(t)
	m.deliver("a.yaml=1 b.yaml=1 site/x=1 site/d/y=1 other/z=1",
		"a.yaml=1 b.yaml=1 other/z=1 site/d/y=1 site/x=1; 5 sent; kept []", "app/site", "app/other")
	// A tree that these manifests do not name may be another's.
	m.deliver("a.yaml=1 site/x=2 site/d=file", "a.yaml=1 other/z=1 site/d=file site/x=2; 3 sent; kept []", "app/site")
}

func TestATreeThatAnAppHasChangedIsKeptWhole(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*os.Root) error
		want   string
	}{
		"written": {func(d *os.Root) error { return d.WriteFile("app/db/a", []byte("9"), 0) }, "db/a=9 db/b=1"},
		"added":   {func(d *os.Root) error { return d.WriteFile("app/db/c", nil, 0o644) }, "db/a=1 db/b=1 db/c="},
		"removed": {func(d *os.Root) error { return d.Remove("app/db/a") }, "db/b=1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.deliver("db/a=1 db/b=1", "db/a=1 db/b=1; 2 sent; kept []", "app/db")
			m.must(test.change(m.dir))
			m.deliver("db/a=1 db/b=1", test.want+"; 0 sent; kept []", "app/db")
			m.deliver("db/a=2 db/new=1", test.want+"; 0 sent; kept [app/db]", "app/db")
		})
	}
}

func TestDataThatTheMachineMadeIsNotOverwritten(t *testing.T) {
	m := newMachine(t)
	m.must(m.dir.MkdirAll("app/db", 0o700))
	m.must(m.dir.WriteFile("app/db/rows", []byte("real"), 0o600))
	m.deliver("db/rows=test", "db/rows=real; 0 sent; kept [app/db]", "app/db")
	m.deliver("db/rows=test a.yaml=1 site/x=1", "a.yaml=1 db/rows=real site/x=1; 2 sent; kept [app]", "app", "app/site")
}

func TestADeliveryThatWasCutShortCanBeRepeated(t *testing.T) {
	m := newMachine(t)
	m.deliver("site/x=1 site/y=1", "site/x=1 site/y=1; 2 sent; kept []", "app/site")
	plan, open := m.plan("site/x=2 site/z=2", "app/site")
	m.must(plan.Install(m.dir, open))
	m.deliver("site/x=2 site/z=2", "site/x=2 site/z=2; 2 sent; kept []", "app/site")
}

func TestNoLinkLeadsADeliveryOutside(t *testing.T) {
	m, outside := newMachine(t), t.TempDir()
	m.must(m.dir.Symlink(outside, "app"))
	plan, open := m.plan("sub/a.yaml=1")
	plan.Write = []Path{"app/sub/a.yaml"}
	err := plan.Install(m.dir, open)
	if left, _ := os.ReadDir(outside); err == nil || len(left) > 0 {
		t.Errorf("got %v, and outside %v", err, left)
	}
}

func TestANameThatIsNotTextIsStored(t *testing.T) {
	want := Listing{Files: map[Path]File{"a b/\xff%41?#": {Link: "../\xfe"}, "*": {}}}
	text, _ := json.Marshal(want)
	var got Listing
	if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s gave %v, %v", text, got, err)
	}
}

func TestVariablesSurviveTheirFile(t *testing.T) {
	for _, value := range []string{"", " a # b ", `$HOME ${X} $$ \$`, `"'\`, `\n\\"`, "two\r\nlines\n", "ü"} {
		text := EnvFile(manifest.Env{{Name: "A", Value: manifest.Literal(value)}})
		got, err := envfile.Parse("file", []byte(text), func(string) (string, bool) { return "wrong", true })
		if err != nil || len(got) != 1 || got[0].Value != value {
			t.Errorf("%q came back as %q, %v", value, got, err)
		}
	}
}
