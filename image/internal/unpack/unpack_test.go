package unpack

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"podinit/image/internal/layer"
	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// netBindService is the value that setcap gives cap_net_bind_service=ep.
const netBindService = `"\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"`

func needRoot(t testing.TB) {
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func snapshot(t testing.TB, dir string) []string {
	t.Helper()
	lines, err := imagetest.Snapshot(dir)
	check(t, err)
	return lines
}

func wantLines(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// A site is a place to unpack, beside a canary that nothing may touch.
type site struct {
	t           testing.TB
	dir, canary string
	layers      []string
	budget      Budget
}

func newSite(t testing.TB) *site {
	needRoot(t)
	s := &site{t: t, dir: t.TempDir(), budget: Budget{MaxBytes: 1 << 20, MaxEntries: 1000}}
	s.canary = filepath.Join(s.dir, "canary")
	check(
		t,
		errors.Join(
			os.Mkdir(s.canary, 0o755),
			os.WriteFile(s.canary+"/bird", []byte("alive"), 0o644),
			os.Mkdir(s.dir+"/layers", 0o700),
		),
	)
	return s
}

// unpack adds a layer, and checks that nothing else changed, even if it fails.
func (s *site) unpack(archive []byte) error {
	s.t.Helper()
	dest := fmt.Sprintf("%s/layers/%d", s.dir, len(s.layers))
	before := snapshot(s.t, s.dir)
	err := Layer(bytes.NewReader(archive), OCI, dest, s.layers, &s.budget)
	aside := filepath.Join(s.t.TempDir(), "aside")
	check(s.t, os.Rename(dest, aside))
	wantLines(s.t, "all but the new layer", snapshot(s.t, s.dir), before)
	if err == nil {
		check(s.t, os.Rename(aside, dest))
		s.layers = append([]string{dest}, s.layers...)
	}
	return err
}

// merged is what overlayfs shows, which Flatten must match.
func (s *site) merged() []string {
	s.t.Helper()
	overlaid, err := imagetest.Overlaid(s.layers)
	if err != nil && strings.HasPrefix(err.Error(), "mount overlayfs: no such device") {
		podtest.Missing(s.t, "overlayfs")
	}
	check(s.t, err)
	flat := filepath.Join(s.t.TempDir(), "flat")
	_, err = layer.Flatten(s.layers, flat, nil)
	check(s.t, err)
	wantLines(s.t, "Flatten against overlayfs", snapshot(s.t, flat), overlaid)
	return overlaid
}

// entries splits at commas, and writes the canary's path for CANARY.
func (s *site) entries(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.ReplaceAll(text, "CANARY", s.canary), ", ")
}

func TestLayersStack(t *testing.T) {
	const everyKind = `./ mode=750 owner=1:2, bin/, bin/ping=elf mode=4755 owner=3:4 security.capability=` + netBindService +
		`, bin/pong=>bin/ping, dev/ mode=2775 owner=0:9, dev/null#1:3 mode=666, dev/pipe|, sh->/bin/ping owner=5:5, tmp/ mode=1777 user.note="x"`
	// Layers are bottom first.
	for name, c := range map[string]struct{ layers, want string }{
		"every kind of file":               {everyKind, everyKind},
		"left-out parents keep their own":  {`./ mode=711, a/ mode=1777 owner=7:8 user.k="v", a/b/ mode=700 owner=9:9; x; a/b/f`, `./ mode=711, a/ mode=1777 owner=7:8 user.k="v", a/b/ mode=700 owner=9:9, a/b/f, x`},
		"new parents are root's":           {"g/ mode=2770 owner=0:5, g/a/f", "g/ mode=2770 owner=0:5, g/a/, g/a/f"},
		"a parent after its child":         {"a/f, a/ mode=700", "a/ mode=700, a/f"},
		"a listed parent wins":             {"a/ mode=700 owner=1:1, a/f; a/", "a/, a/f"},
		"a deleted parent is not repeated": {"a/ mode=700, a/f; .wh.a; a/g", "a/, a/g"},
		"whiteout":                         {"a/f, a/g, d/e/f; a/.wh.f, .wh.d", "a/, a/g"},
		"whiteout of nothing":              {"x; a/, a/.wh.f, .wh.y, no/.wh.z, x/.wh.z", "a/, x"},
		"whiteout, then a directory":       {"a/old; .wh.a, a/, a/new", "a/, a/new"},
		"a directory, then its whiteout":   {"a/old; a/, a/new, .wh.a", "a/, a/new"},
		"whiteout spares its own layer":    {"f=old; f=new, .wh.f", "f=new"},
		"whiteouts inside a deleted one":   {"a/b/f; a/b/.wh.f, .wh.a, x", "x"},
		"whiteout as overlayfs writes it":  {"f, g; f#0:0, h#0:0", "g"},
		"whiteouts under what replaced it": {"a/f, lib/f, usr/f; a=file, a/.wh.f, lib->usr, lib/.wh.f", "a=file, lib->usr, usr/, usr/f"},
		"opaque":                           {"a/ mode=700, a/old, b/kept; a/.wh..wh..opq, a/new", "a/ mode=700, a/new, b/, b/kept"},
		"opaque, written last":             {"a/old, a/s/old; a/.wh.old, a/s/.wh.old, a/s/new, a/.wh..wh..opq", "a/, a/s/, a/s/new"},
		"opaque root":                      {"a/old, f; a/new, .wh..wh..opq", "a/, a/new"},
		"opaque stops at its layer":        {"a/one; a/.wh..wh..opq, a/two; a/three", "a/, a/three, a/two"},
		"file over directory and back":     {"a/old; a=file; a/, a/new", "a/, a/new"},
		"the same, in one layer":           {"a/old; a/x, a=file, a/", "a/"},
		"the last entry wins":              {"f=one, g=>f, f=two", "f=two, g=one"},
		"hard link to a lower file":        {`d/ mode=700, d/f=x mode=4711 owner=2:3 user.k="v"; e=>d/f mode=666`, `d/ mode=700, d/f=x mode=4711 owner=2:3 user.k="v", e=>d/f`},
		"hard link as a rename":            {"d/f=x, g=y; e=>d/f, .wh.d, h=>g, .wh.g", "e=x, h=y"},
		"hard link to itself":              {"f=x, f=>f", "f=x"},
		"through a lower symlink":          {"lib->usr/lib, usr/lib/ mode=750, var/run->/run, run/; lib/f, var/run/g", "lib->usr/lib, run/, run/g, usr/, usr/lib/ mode=750, usr/lib/f, var/, var/run->/run"},
		"absolute and untidy names":        {"/a/f, ./a//g, a/../h", "a/, a/f, a/g, h"},
		// Moby's pkg/archive: a layer made on AUFS has the content of a hard link in .wh..wh.plnk.
		"hard links as AUFS wrote them":      {".wh..wh.plnk/, .wh..wh.plnk/1.2=hi mode=755 owner=3:4, opt/f=>.wh..wh.plnk/1.2, opt/g=>./.wh..wh.plnk/1.2", "opt/, opt/f=hi mode=755 owner=3:4, opt/g=>opt/f"},
		"AUFS's link listed last":            {"f=hi, .wh..wh.plnk/1.2=>f, g=>.wh..wh.plnk/1.2", "f=hi, g=>f"},
		"AUFS's own files":                   {".wh..wh.plnk/, .wh..wh.plnk/1.2, .wh..wh.aufs, f", "f"},
		"xattrs that would steer overlayfs":  {`a/old, secret/f; a/ trusted.overlay.opaque="y" user.overlay.opaque="y", b/ trusted.overlay.redirect="/secret", c trusted.overlay.metacopy="y" trusted.other="1"`, "a/, a/old, b/, c, secret/, secret/f"},
		"xattrs that Linux cannot hold":      {`f com.apple.quarantine="1", l->f user.k="v"`, "f, l->f"},
		"symlink up and out":                 {"up->../../canary, up/bird=dead", "canary/, canary/bird=dead, up->../../canary"},
		"whiteouts through a symlink":        {"up->../../canary; up/.wh.bird", "up->../../canary"},
		"file onto a symlink":                {"f->CANARY/bird, f=dead mode=777", "f=dead mode=777"},
		"directory onto a symlink":           {"d->CANARY, d/ mode=700, d/bird", "d/ mode=700, d/bird"},
		"symlink onto a directory":           {"d/ mode=700 owner=1:1, d/s/, d->CANARY", "d->CANARY"},
		"hard link to a symlink is the link": {"a->CANARY/bird, b=>a mode=777 owner=1:1", "a->CANARY/bird, b=>a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for layer := range strings.SplitSeq(c.layers, "; ") {
				check(t, s.unpack(imagetest.Tar(s.entries(layer)...)))
			}
			wantLines(t, "the image", s.merged(), s.entries(c.want))
		})
	}
}

func TestAbsoluteSymlinkStaysInside(t *testing.T) {
	s := newSite(t)
	check(t, s.unpack(imagetest.Tar(s.entries("out->CANARY, out/bird=one")...)))
	check(t, s.unpack(imagetest.Tar("out/.wh..wh..opq", "out/bird=two")))
	if want := s.canary[1:] + "/bird=two"; !slices.Contains(s.merged(), want) {
		t.Errorf("the image lacks %s", want)
	}
}

func TestRefusals(t *testing.T) {
	for layer, want := range map[string]string{
		"../../canary/bird=dead":          "leads out of the image",
		"a/../../x":                       "leads out of the image",
		"/../../canary/.wh.bird":          "leads out of the image",
		"x=>../../canary/bird":            "leads out of the image",
		"x=>CANARY/bird":                  "no such file",
		"out->CANARY, x=>out/bird":        "no such file",
		".wh.low, x=>low":                 "no such file",
		"d/, x=>d":                        "is a directory",
		"x=>/":                            "is not a file",
		"a/.wh...":                        "names no file",
		"a/.wh..":                         "names no file",
		".wh.":                            "names no file",
		".->CANARY":                       "the root must be a directory",
		"a->b, b->a, a/f":                 "too many levels of symbolic links",
		"low/f":                           "not a directory",
		"f owner=4294967296:0":            "out of range",
		"f owner=0:4294967295":            "out of range",
		"f#4096:0":                        "out of range",
		`f security.capability="rubbish"`: "security.capability",
		strings.Repeat("n", 300):          "too long",
		strings.Repeat("d/", 3000) + "f":  "too long",
	} {
		s := newSite(t)
		check(t, s.unpack(imagetest.Tar("low")))
		if err := s.unpack(imagetest.Tar(s.entries(layer)...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", layer, err, want)
		}
	}
}

func TestBombs(t *testing.T) {
	const headerSize = 512
	large := "f=" + strings.Repeat("x", 600<<10)
	for name, layers := range map[string][][]byte{
		"a size that is only claimed":    {imagetest.Tar("f=" + strings.Repeat("x", 2<<20))[:headerSize]},
		"bytes over several layers":      {imagetest.Tar(large), imagetest.Tar(large)},
		"copies made for hard links":     {imagetest.Tar(large), imagetest.Tar("g=>f")},
		"entries":                        {imagetest.Tar(slices.Repeat([]string{"f"}, 1001)...)},
		"parents that were never listed": {imagetest.Tar("a/"+strings.Repeat("d/", 600)+"f", "b/"+strings.Repeat("d/", 600)+"f")},
	} {
		s := newSite(t)
		var err error
		for _, layer := range layers {
			check(t, err)
			err = s.unpack(layer)
		}
		if !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestXattrsOfDirectoriesAreCapped(t *testing.T) {
	line := `d/ user.k="` + strings.Repeat("x", 900<<10) + `"`
	if err := newSite(
		t,
	).unpack(imagetest.Tar(slices.Repeat([]string{line}, 20)...)); err == nil ||
		!strings.Contains(err.Error(), "MiB of xattrs") {
		t.Errorf("got %v", err)
	}
}

func TestTimesSurvive(t *testing.T) {
	s := newSite(t)
	check(t, s.unpack(imagetest.Tar("d/", "d/f=x", "d/l->f", "d/gone")))
	check(t, s.unpack(imagetest.Tar("d/.wh.gone", "d/g=>d/f")))
	flat := t.TempDir()
	_, err := layer.Flatten(s.layers, flat, nil)
	check(t, err)
	for _, name := range []string{"d", "d/f", "d/g", "d/l"} {
		info, err := os.Lstat(filepath.Join(flat, name))
		check(t, err)
		if info.ModTime().Unix() != imagetest.ModTime {
			t.Errorf("%s was modified at %v", name, info.ModTime())
		}
	}
}

func TestAHardLinkSharesNoInodeWithALowerLayer(t *testing.T) {
	s := newSite(t)
	check(t, s.unpack(imagetest.Tar("f=x")))
	check(t, s.unpack(imagetest.Tar("g=>f")))
	upper, upperErr := os.Stat(s.layers[0] + "/g")
	lower, lowerErr := os.Stat(s.layers[1] + "/f")
	check(t, errors.Join(upperErr, lowerErr))
	if os.SameFile(upper, lower) {
		t.Error("other images would see the link count change")
	}
}
