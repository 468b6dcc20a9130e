package unpack

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"podinit/internal/imagetest"
)

// play reads four bytes as an entry, from so few names that entries collide.
// One that fails is dropped, so that long layers get through.
func play(t *testing.T, script []byte) {
	s := newSite(t)
	paths := []string{"a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/b/bird", "a/bird", "b/bird"}
	targets := append(
		[]string{"/", "..", "/a", "../b", "../../canary", "../../canary/bird", "../0", s.canary, s.canary + "/bird"},
		paths...)
	var lines []string
	for op := range slices.Chunk(script[:min(len(script)/4, 40)*4], 4) {
		path, target := paths[int(op[1])%len(paths)], targets[int(op[2])%len(targets)]
		slash := strings.LastIndexByte(path, '/') + 1
		attributes := []string{"", " mode=700", " owner=1:2", ` user.k="v"`}[op[3]%4]
		entries := []string{
			path + "/", path + "/", path + "=" + string('a'+op[2]%26), path + "->" + target, path + "=>" + target,
			path[:slash] + ".wh." + path[slash:], path[:slash] + ".wh..wh..opq", "",
		}
		if entry := entries[op[0]%8]; entry == "" {
			check(t, s.unpack(imagetest.Tar(lines...)))
			lines = nil
		} else if longer := append(lines, entry+attributes); s.accepts(longer) {
			lines = longer
		}
	}
	check(t, s.unpack(imagetest.Tar(lines...)))
	s.merged()
}

func (s *site) accepts(lines []string) bool {
	layers, budget := s.layers, s.budget
	err := s.unpack(imagetest.Tar(lines...))
	if err == nil {
		check(s.t, os.RemoveAll(s.layers[0]))
	}
	s.layers, s.budget = layers, budget
	return err == nil
}

// FuzzLayers checks that no stack of layers touches the canary or a lower
// layer, and that overlayfs and Flatten agree on it.
func FuzzLayers(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 25 {
		script := make([]byte, 100)
		_, _ = random.Read(script)
		f.Add(script)
	}
	f.Fuzz(play)
}

// FuzzUnpack gives the same guards raw bytes.
func FuzzUnpack(f *testing.F) {
	f.Add(imagetest.Tar("d/ mode=700", `d/f=x user.k="v"`, "l->../../canary", "l/bird", "h=>low/f", "low/.wh.f", "p|"))
	f.Add(imagetest.Tar("out/bird=dead", "low/.wh..wh..opq"))
	f.Add(bytes.Repeat([]byte{0xff}, 1024))
	f.Fuzz(func(t *testing.T, archive []byte) {
		s := newSite(t)
		check(t, s.unpack(imagetest.Tar("low/f=x", "out->"+s.canary)))
		if s.unpack(archive) == nil {
			s.merged()
		}
	})
}
