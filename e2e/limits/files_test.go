package limits

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"podinit/internal/imagetest"
)

func TestOtherFilesPastALimit(t *testing.T) {
	const (
		run       = "podinit run --rm --root state "
		inOwnRoot = `cp -a "$ROOTFS" fs && %s && echo "apps: [{name: a, rootfs: fs, command: [id]}]" | ` + run + "-"
		runtime   = "podinit-oci --root state "
	)
	withConfig := func(name string) string { return `echo "` + app("") + `" | ` + run + "--config " + name + " -" }
	runTrials(t, map[string]trial{
		"operator's file":    {withConfig("/dev/zero"), nil, "larger than 1 MiB"},
		"operator's nesting": {withConfig("in"), times(90_000, "["), "depth"},
		"operator's values":  {withConfig("in"), times(1_000_000, "["), "more than 100000 values"},
		"operator's aliases": {
			withConfig("in"),
			text(
				around("registries:\n  a: &m {mirrors: [...]}\n", 20_000, "'http://b', "),
				times(20_000, "  r#: *m\n"),
			),
			"more than 100000 values",
		},
		"operator's faults": {withConfig("in"), times(45_000, "unheard#: 1\n"), "the rest are not shown"},
		"seccomp profile": {
			run + "in",
			once(app("securityContext: {seccompProfile: {type: Localhost, localhostProfile: /dev/zero}}")),
			"/dev/zero",
		},
		"operator's profile": {withConfig("in"), once("seccompProfile: /dev/zero"), "larger than 1 MiB"},
		"caFile": {
			"podinit --root state image pull --config in localhost:1/a",
			once("registries: {'localhost:1': {caFile: /dev/zero}}"),
			"larger than 8 MiB",
		},
		"accounts": {
			strings.Replace(inOwnRoot, "%s", "truncate -s 1T fs/etc/passwd", 1),
			nil,
			"larger than 4 MiB",
		},
		"bundle of an app": {
			"mkdir b && truncate -s 1T b/config.json && " + run + "in",
			once("apps: [{name: a, bundle: b}]"),
			"more than 4 MiB",
		},
		"runtime's bundle": {"truncate -s 1T config.json && " + runtime + "create c", nil, "larger than 16 MiB"},
	})
}

func TestImagesPastALimit(t *testing.T) {
	const add = "podinit --root state image import "
	layout := func(build func() *imagetest.Image) func() string {
		return func() string { return string(imagetest.Tags{"a:1": build()}.Layout().Tar()) }
	}
	small := func() []byte { return imagetest.Tar("f=x") }
	limited := func(limit string) string { return "echo 'images: {" + limit + "}' >c && " + add + "--config c " }
	runTrials(t, map[string]trial{
		"endless archive": {limited("maxBytes: 8Mi") + "- </dev/zero", nil, "images.maxBytes"},
		"bytes": {limited("maxBytes: 8Mi") + "in", layout(func() *imagetest.Image {
			return imagetest.Of(imagetest.Files{"f": make([]byte, 16<<20)}.Tar())
		}), "images.maxBytes"},
		"files": {limited("maxEntries: 100") + "in", layout(func() *imagetest.Image {
			return imagetest.Of(imagetest.Tar(strings.Fields(times(5000, "f#=x ")())...))
		}), "images.maxEntries"},
		"layers": {add + "in", layout(func() *imagetest.Image {
			return imagetest.Spec{Layers: slices.Repeat([][]byte{small()}, 481), Compress: bytes.Clone}.Build()
		}), "at most 480"},
		"configuration": {add + "in", layout(func() *imagetest.Image {
			return imagetest.Spec{Layers: [][]byte{small()}, Config: "{" + strings.Repeat(" ", 8<<20) + "}"}.Build()
		}), "larger than 8 MiB"},
		"indexes": {add + "in", layout(func() *imagetest.Image {
			image := imagetest.Of(small())
			for range 20 {
				image = imagetest.Index(image)
			}
			return image
		}), "nested more than 8 deep"},
		"symlinks": {
			add + "in",
			layout(func() *imagetest.Image { return imagetest.Of(imagetest.Tar("a->b", "b->a", "a/f=x")) }),
			"symbolic links",
		},
		// The frame's header asks for a window of 2 GiB.
		"zstd window": {add + "in", once("\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00x"), "window"},
	})
}
