package commands

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
)

const (
	systemRoot   = "/var/lib/podinit"
	rootVariable = "PODINIT_ROOT"
)

func rootFlag() cli.Flag {
	return &cli.StringFlag{
		Name:        "root",
		Usage:       "keep all state under `DIR`",
		DefaultText: "$" + rootVariable + ", else " + systemRoot + " for root and ~/.local/state/podinit for others",
	}
}

// stateRoot reads --root from either side of the command's name.
func stateRoot(c *cli.Context) string {
	for _, level := range c.Lineage() {
		if level.Command != nil && level.IsSet("root") {
			return level.String("root")
		}
	}
	if root := os.Getenv(rootVariable); root != "" {
		return root
	}
	if root := containerRoot(c); root != "" {
		return root
	}
	return defaultRoot()
}

func defaultRoot() string {
	if os.Geteuid() == 0 {
		return systemRoot
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "podinit")
	}
	var stat unix.Stat_t
	if home := os.Getenv(
		"HOME",
	); filepath.IsAbs(home) && unix.Stat(home, &stat) == nil && int(stat.Uid) == os.Geteuid() &&
		unix.Access(home, unix.W_OK) == nil {
		return filepath.Join(home, ".local", "state", "podinit")
	}
	if root, found := privateRoot("/var/tmp", "/tmp", "/dev/shm"); found {
		return root
	}
	// Its refusal names --root.
	return systemRoot
}

// privateRoot makes or finds this user's own directory in the first of the
// shared places that will do. One that someone else made there does not.
func privateRoot(places ...string) (root string, found bool) {
	for _, place := range places {
		root = filepath.Join(place, "podinit-"+strconv.Itoa(os.Geteuid()))
		_ = unix.Mkdir(root, 0o700)
		var stat unix.Stat_t
		if unix.Lstat(root, &stat) == nil && int(stat.Uid) == os.Geteuid() &&
			stat.Mode&(unix.S_IFMT|0o777) == unix.S_IFDIR|0o700 {
			return root, true
		}
	}
	return "", false
}
