package cni

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	types100 "github.com/containernetworking/cni/pkg/types/100"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"podinit/stage0/network/internal/program"
)

// removeLinks removes the host's end of each veth pair in a plugin's result. The kernel
// would, but only some time after the namespace's last user has gone.
func removeLinks(result json.RawMessage) (errs error) {
	var made struct{ Interfaces []types100.Interface }
	_ = json.Unmarshal(result, &made)
	for _, end := range made.Interfaces {
		if end.Sandbox != "" || !strings.HasPrefix(end.Name, "veth") {
			continue
		}
		link, err := netlink.LinkByName(end.Name)
		if err != nil || link.Type() != "veth" || link.Attrs().HardwareAddr.String() != end.Mac {
			continue
		}
		if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
			errs = errors.Join(errs, fmt.Errorf("remove the link %s: %w", end.Name, err))
		}
	}
	return errs
}

// removeRules removes the masquerading rules of a pod. The plugins
// leave them when they cannot read the pod's address from its namespace.
func (r *record) removeRules() (errs error) {
	// This is how the plugins name a pod's chain.
	chain := fmt.Sprintf("CNI-%.12x", sha512.Sum512([]byte(r.Network.Name+r.ContainerID)))
	ctx, cancel := context.WithTimeout(context.Background(), program.Timeout)
	defer cancel()
	for _, name := range []string{"iptables", "ip6tables"} {
		path := program.Find(name)
		if path == "" {
			continue
		}
		nat := func(args ...string) *exec.Cmd {
			return r.command(ctx, os.Environ(), path, append([]string{"-w", "-t", "nat"}, args...)...)
		}
		// Where the table cannot be listed, no plugin could have written to it.
		rules, _ := nat("-S").Output()
		for _, step := range undoRules(string(rules), chain) {
			if output, err := nat(step...).CombinedOutput(); err != nil {
				err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(step, " "), err, bytes.TrimSpace(output))
				errs = errors.Join(errs, err)
			}
		}
	}
	return errs
}

// undoRules lists the iptables commands that remove a chain, and the jumps to it, from a listing.
func undoRules(listing, chain string) (steps [][]string) {
	lines := strings.Split(listing, "\n")
	if !slices.Contains(lines, "-N "+chain) {
		return nil
	}
	for _, line := range lines {
		if rule, found := strings.CutPrefix(line, "-A "); found && strings.HasSuffix(rule, " -j "+chain) {
			steps = append(steps, splitRule("-D "+rule))
		}
	}
	return append(steps, []string{"-F", chain}, []string{"-X", chain})
}

// splitRule undoes the quoting of `iptables -S`.
func splitRule(line string) (words []string) {
	var word []rune
	var quoted, escaped bool
	for _, r := range line + " " {
		switch {
		case escaped:
			word, escaped = append(word, r), false
		case r == '\\':
			escaped = true
		case r == '"':
			quoted = !quoted
		case r == ' ' && !quoted:
			words, word = append(words, string(word)), nil
		default:
			word = append(word, r)
		}
	}
	return words
}
