package oci

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// An app with no root of its own sees the host's files, and runs as root unless it
// says otherwise. This file keeps from it what would let someone log in to the host.

const shadowFile = "/etc/shadow"

// hidesHostSecrets is false for an app that is given everything, or says for itself what is masked.
func hidesHostSecrets(app *manifest.App) bool {
	return seesHost(app) && !rootless() && !app.SecurityContext.Privileged && app.SecurityContext.MaskedPaths == nil
}

// findHostSecrets must be called while the host is in sight.
func findHostSecrets() []string {
	keys, _ := filepath.Glob("/etc/ssh/ssh_host_*_key")
	return append(keys, "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/root/.ssh")
}

// readShadow makes a copy of the host's shadow file without its password hashes.
// A mask would not do, as su and cron refuse an account that has no line there.
func (p *Pod) readShadow() error {
	text, err := os.ReadFile(shadowFile)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	var blanked strings.Builder
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 {
			blanked.WriteString(fields[0] + ":*:" + fields[2])
		}
	}
	p.shadow = []byte(blanked.String())
	return nil
}

// writeShadow puts the copy, if there is one, in PID 1's root. Apps that have an earlier one keep that.
func (p *Pod) writeShadow(root string) error {
	if p.shadow == nil {
		return nil
	}
	name := root + filesDir + "/shadow"
	if _, err := os.Stat(name); err == nil {
		return nil
	}
	return os.WriteFile(name, p.shadow, 0o600)
}

func (a *App) shadowMounts() []specs.Mount {
	if a.pod.shadow == nil || !hidesHostSecrets(a.spec) {
		return nil
	}
	return []specs.Mount{bind(shadowFile, filesDir+"/shadow", true)}
}

// maskedHostSecrets leaves out those that the manifest has mounted a volume on, above or in.
func (a *App) maskedHostSecrets() []string {
	if !hidesHostSecrets(a.spec) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.pod.hostSecrets), func(secret string) bool {
		return slices.ContainsFunc(a.spec.VolumeMounts, func(m manifest.VolumeMount) bool {
			return mount.Within(secret, path.Clean(m.MountPath)) || mount.Within(path.Clean(m.MountPath), secret)
		})
	})
}
