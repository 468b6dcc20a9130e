package netd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/internal/resolvconf"
	"podinit/vm/netconf"
)

const resolvConf = "/etc/resolv.conf"

// updateResolver takes one interface's name servers, and writes those of all if that changes the file.
func (d *daemon) updateResolver(rank int, config netconf.Config) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.configs[rank] = config
	var merged resolvconf.Config
	for _, c := range d.configs {
		if c.Domain != "" {
			merged.Search = append(merged.Search, c.Domain)
		}
		for _, server := range c.Servers {
			merged.Servers = append(merged.Servers, server.String())
		}
	}
	text := merged.Text()
	if len(merged.Servers) == 0 || string(text) == d.written {
		return
	}
	d.written = string(text)
	if err := d.writeResolver(text); err != nil {
		d.reporter.Warn(fmt.Errorf("the name servers cannot be set: %w; "+
			"a read-only root must have the file %s", err, resolvConf))
	}
}

// writeResolvConf writes the file in place. On a read-only root it mounts one from scratch over it.
func writeResolvConf(text []byte, scratch string) error {
	_ = os.Mkdir(filepath.Dir(resolvConf), 0o755)
	err := os.WriteFile(resolvConf, text, 0o644)
	if !errors.Is(err, unix.EROFS) {
		return err
	}
	standIn := filepath.Join(scratch, filepath.Base(resolvConf))
	if err := os.WriteFile(standIn, text, 0o644); err != nil {
		return err
	}
	return unix.Mount(standIn, resolvConf, "", unix.MS_BIND, "")
}
