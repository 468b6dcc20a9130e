package network

import (
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// removeLinks removes the host's end of a veth pair. The kernel would, but only
// some time after the namespace's last user has gone.
func removeLinks(r result) (faults error) {
	for _, made := range r.Interfaces {
		if made.Sandbox != "" {
			continue
		}
		link, err := netlink.LinkByName(made.Name)
		if err != nil || link.Type() != "veth" || !strings.HasPrefix(made.Name, "veth") ||
			link.Attrs().HardwareAddr.String() != made.MAC {
			continue
		}
		if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
			faults = errors.Join(faults, fmt.Errorf("remove the link %s: %w", made.Name, err))
		}
	}
	return faults
}

// removeRules removes the masquerading rules of a pod. The plugins
// leave them when they cannot read the pod's address from its namespace.
func (p *plan) removeRules() (faults error) {
	// This is how the plugins name a pod's chain.
	chain := fmt.Sprintf("CNI-%.12x", sha512.Sum512([]byte(p.Network.Name+p.ContainerID)))
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for _, program := range []string{"iptables", "ip6tables"} {
		path := findProgram(program)
		if path == "" {
			continue
		}
		// Where the table cannot be listed, no plugin could have written to it.
		rules, _ := p.command(ctx, path, "-w", "-t", "nat", "-S").Output()
		for _, step := range undoRules(string(rules), chain) {
			if said, err := p.command(ctx, path, append([]string{"-w", "-t", "nat"}, step...)...).
				CombinedOutput(); err != nil {
				faults = errors.Join(
					faults,
					fmt.Errorf("%s %s: %w: %s", program, strings.Join(step, " "), err, strings.TrimSpace(string(said))),
				)
			}
		}
	}
	return faults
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
