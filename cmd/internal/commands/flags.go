package commands

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
	"podinit/stage0/config"
)

// This file has the flags that several commands share, and the readers of their values.

func (s *Session) declareRoot(f *cmdline.Flags) {
	f.Optional(&s.rootFlag, "root", "keep all state under `DIR`").Default =
		"$" + stage0.RootVariable + ", else " + stage0.SystemRoot + " for root and ~/.local/state/podinit for others"
}

func (s *Session) declareConfig(f *cmdline.Flags) {
	f.Optional(&s.configFlag, "config", "read the operator's settings from `FILE`").Default =
		config.DefaultFile + ", if it exists"
}

func (s *Session) declareOutput(f *cmdline.Flags) {
	f.Choice(&s.output, "output o", "print `FORMAT`: text or json", "text", "json").Default = "text"
}

// declareOutputAndRoot declares the flags of every command that tells of a state root.
func (s *Session) declareOutputAndRoot(f *cmdline.Flags) {
	s.declareOutput(f)
	s.declareRoot(f)
}

func declareImages(f *cmdline.Flags, mappings *[]string) {
	f.Strings(mappings, "image", "use SOURCE for the image REF, given as `REF=SOURCE`; REF may be '*', "+
		"and SOURCE is a directory, / for the host's root, oci:DIR[:TAG], an archive or another reference")
}

func declareIsolation(f *cmdline.Flags, isolation *string) {
	*isolation = stage0.Auto
	const usage = "`MODE`: pod (namespaces and cgroups), none (plain processes), or auto, " +
		"which is none for `-- COMMAND` and for a container's entrypoint whose manifest needs no isolation"
	f.Choice(isolation, "isolation", usage, stage0.Auto, stage0.IsolationPod, stage0.IsolationNone)
}

// declareEngine leaves engine as it is unless the flag is given.
func declareEngine(f *cmdline.Flags, engine *string) {
	f.Choice(engine, "engine", "start apps with `ENGINE`: auto, fast or libcontainer",
		stage0.Auto, string(oci.Fast), string(oci.Libcontainer)).Default = stage0.Auto
}

// declareDeadline declares the --timeout of a command that waits. deadline stays zero without it.
func declareDeadline(f *cmdline.Flags, deadline *time.Time) {
	f.Func("timeout", "give up after `DURATION`; 0 only looks", func(text string) error {
		limit, err := parseDuration(text)
		*deadline = time.Now().Add(limit)
		return err
	}).Default = "never"
}

// parsePort reads [IP:]HOST:POD[/PROTOCOL].
func parsePort(text string) (port manifest.Port, ok bool) {
	text, protocol, named := strings.Cut(text, "/")
	port.Protocol = "TCP"
	if named {
		port.Protocol = manifest.Protocol(strings.ToUpper(protocol))
	}
	colon := strings.LastIndexByte(text, ':')
	host := text[:max(colon, 0)]
	port.HostPort = portNumber(host)
	port.ContainerPort = portNumber(text[colon+1:])
	if address, err := netip.ParseAddrPort(host); err == nil && address.Addr().Zone() == "" {
		port.HostIP, port.HostPort = address.Addr().String(), int(address.Port())
	}
	return port, port.HostPort > 0 && port.ContainerPort > 0 && (port.Protocol == "TCP" || port.Protocol == "UDP")
}

// portNumber returns 0 for text that is not one.
func portNumber(text string) int {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(number)
}

// parseDuration reads 1m30s or 250ms, and a bare number as seconds.
func parseDuration(text string) (time.Duration, error) {
	const longest = 1e9 * time.Second
	d, err := time.ParseDuration(text)
	if err != nil && strings.Trim(text, "0123456789.") == "" {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 || d > longest {
		return 0, fmt.Errorf("%q is not a duration; write one such as 30, 1.5s, 250ms or 2m", text)
	}
	return d, nil
}

// parseSeconds is parseDuration for a field of a manifest.
func parseSeconds(text string) (*manifest.Seconds, error) {
	d, err := parseDuration(text)
	if err != nil {
		return nil, err
	}
	return new(manifest.Seconds(d.Seconds())), nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a count; write 0 or more", text)
	}
	return int(count), nil
}

// parseVariable reads KEY=VALUE.
func parseVariable(pair string) (name, value string, err error) {
	name, value, found := strings.Cut(pair, "=")
	if !found || name == "" {
		return "", "", fmt.Errorf("%q is not KEY=VALUE", pair)
	}
	return name, value, nil
}
