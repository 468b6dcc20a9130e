package oci

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"podinit/manifest"
)

// maxNetworkFile bounds what PID 1 reads of a file that apps can write to.
const maxNetworkFile = 1 << 20

// UpdateNetworkFiles brings the apps' /etc/hosts and /etc/resolv.conf from one state of the network to the next.
// What an app has changed there itself is left as it is.
func (p *Pod) UpdateNetworkFiles(old, next *manifest.Network) error {
	hostsErr := editInPlace(filesDir+"/hosts", func(text []byte) []byte {
		// The line break keeps this from matching the end of a longer address.
		oldLines := append([]byte("\n"), p.ownHostsLines(old)...)
		nextLines := append([]byte("\n"), p.ownHostsLines(next)...)
		return bytes.Replace(text, oldLines, nextLines, 1)
	})
	resolverErr := editInPlace(filesDir+"/resolv.conf", func(text []byte) []byte {
		if !bytes.Equal(text, p.resolvConf(old.ResolvConf)) {
			return text
		}
		return p.resolvConf(next.ResolvConf)
	})
	return errors.Join(hostsErr, resolverErr)
}

// editInPlace keeps the file's inode, which the apps have mounted. The file is never empty in between: a shorter
// text is written with blank lines to the old length, and then cut.
func editInPlace(name string, edit func(text []byte) []byte) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	old, err := io.ReadAll(io.LimitReader(file, maxNetworkFile))
	if err != nil || len(old) == maxNetworkFile {
		return err
	}
	next := edit(old)
	if bytes.Equal(next, old) {
		return nil
	}
	padding := bytes.Repeat([]byte("\n"), max(len(old)-len(next), 0))
	if _, err := file.WriteAt(slices.Concat(next, padding), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(next)))
}
