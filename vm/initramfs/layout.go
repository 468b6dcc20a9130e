package initramfs

import (
	"fmt"
	"path/filepath"
	"strings"

	"podinit/vm/delivery"
)

// A layout says which folder of the host becomes the machine's delivery.Dir.
type layout struct {
	// lasts is set if apps may keep data there. The place of a folder then depends on its name, and not on which
	// of the files around it the manifests happen to name.
	lasts bool
	// known are the folders that the machine has from earlier deliveries.
	known []delivery.Path
}

// top returns that folder. first is the first manifest's, and inside has all that must lie below the result.
func (l layout) top(first string, inside []string) (string, error) {
	top := ""
	for _, folder := range l.known {
		above, found := strings.CutSuffix(first, "/"+string(folder))
		if folder == "." {
			above, found = first, true
		}
		if above = filepath.Join("/", above); found && (top == "" || len(above) < len(top)) {
			top = above
		}
	}
	if top == "" {
		if l.lasts {
			inside = append(inside, filepath.Dir(first))
		}
		return commonFolder(inside), nil
	}
	for _, name := range inside {
		if !within(name, top) {
			return "", fmt.Errorf("%s lies outside %s, which is the machine's %s; move it inside",
				name, top, delivery.Dir)
		}
	}
	return top, nil
}

func within(name, dir string) bool { return dir == "/" || strings.HasPrefix(name+"/", dir+"/") }

func commonFolder(names []string) string {
	top := names[0]
	for _, name := range names {
		for !within(name, top) {
			top = filepath.Dir(top)
		}
	}
	return top
}
