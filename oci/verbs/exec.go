package verbs

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/lifecycle"
)

// exec starts another process in a container, and unless it detaches waits for the end.
func (c *call) exec() error {
	s := c.newSession()
	s.detach = c.toggle("detach d", "return once the process has started")
	file := c.text("process p", "", "take the whole process from this JSON `file`")
	ignorePaused := c.toggle("ignore-paused", "start it in a paused container too, and wait for the resume")
	amend := c.processFlags()
	defer s.close()
	container, words, err := c.containerAndWords()
	if err != nil {
		return err
	}
	// This comes before stdin is read, or a descriptor is touched.
	if err := container.RequireEngine(); err != nil {
		return err
	}
	process, err := execProcess(container, *file, words)
	if err != nil {
		return err
	}
	amend(process)
	streams, err := s.open(process)
	if err != nil {
		return err
	}
	pid, err := container.Exec(process, lifecycle.ExecOptions{Streams: streams, IgnorePaused: *ignorePaused})
	if err != nil {
		return fmt.Errorf("exec failed: %w", err)
	}
	if err := s.announce(pid); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		return err
	}
	if *s.detach {
		return nil
	}
	return s.finish(s.await())
}

// execProcess returns the process in file, or else the bundle's own with words as its command.
func execProcess(container *lifecycle.Container, file string, words []string) (*specs.Process, error) {
	switch {
	case file != "" && len(words) > 0:
		return nil, errors.New("give a command or --process, not both")
	case file != "":
		text, err := lifecycle.ReadJSON(file)
		if err != nil {
			return nil, err
		}
		process := &specs.Process{}
		return process, lifecycle.DecodeJSON(file, text, process)
	case len(words) == 0:
		return nil, errors.New("give a command after the id, or --process")
	}
	spec, err := container.Spec()
	if err != nil {
		return nil, err
	}
	spec.Process.Args, spec.Process.Terminal = words, false
	return spec.Process, nil
}

// processFlags returns a function that applies those of them that were given.
func (c *call) processFlags() func(*specs.Process) {
	var changes []func(*specs.Process)
	setting := func(names, usage string, apply func(p *specs.Process, value string)) {
		c.each(names, usage, func(value string) error {
			changes = append(changes, func(p *specs.Process) { apply(p, value) })
			return nil
		})
	}
	setting("cwd", "the working `directory`", func(p *specs.Process, value string) { p.Cwd = value })
	setting("env e", "set a variable, as `NAME=VALUE`", func(p *specs.Process, value string) {
		p.Env = append(p.Env, value)
	})
	setting("apparmor", "the AppArmor `profile`", func(p *specs.Process, value string) { p.ApparmorProfile = value })
	setting("process-label", "the SELinux `label`", func(p *specs.Process, value string) { p.SelinuxLabel = value })
	setting("cap c", "add a `capability`", addCapability)
	c.each("user u", "run as `UID[:GID]`", func(value string) error {
		user, group, hasGroup := strings.Cut(value, ":")
		uid, userErr := parseID(user)
		gid, groupErr := parseID(cmp.Or(group, "0"))
		changes = append(changes, func(p *specs.Process) {
			p.User.UID = uid
			if hasGroup {
				p.User.GID = gid
			}
		})
		return cmp.Or(userErr, groupErr)
	})
	c.each("additional-gids g", "add a supplementary `GID`", func(value string) error {
		gid, err := parseID(value)
		changes = append(changes, func(p *specs.Process) { p.User.AdditionalGids = append(p.User.AdditionalGids, gid) })
		return err
	})
	terminal, noNewPrivileges := c.toggle("tty t", "give it a terminal"), c.toggle("no-new-privs", "set no_new_privs")
	return func(p *specs.Process) {
		for _, change := range changes {
			change(p)
		}
		p.Terminal = p.Terminal || *terminal
		c.flags.Visit(func(f *flag.Flag) {
			if f.Name == "no-new-privs" {
				p.NoNewPrivileges = *noNewPrivileges
			}
		})
	}
}

func parseID(word string) (uint32, error) {
	id, err := strconv.ParseUint(word, 10, 32)
	if err != nil {
		return 0, errors.New("an id is a number below 2^32")
	}
	return uint32(id), nil
}

// addCapability leaves the inheritable set alone, through which a file's capabilities could add more.
func addCapability(p *specs.Process, name string) {
	sets := cmp.Or(p.Capabilities, &specs.LinuxCapabilities{})
	sets.Bounding = append(sets.Bounding, name)
	sets.Effective = append(sets.Effective, name)
	sets.Permitted = append(sets.Permitted, name)
	if slices.Contains(sets.Inheritable, name) {
		sets.Ambient = append(sets.Ambient, name)
	}
	p.Capabilities = sets
}
