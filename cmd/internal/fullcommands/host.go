package fullcommands

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/steward"
	"podinit/internal/printable"
	"podinit/internal/winsize"
	"podinit/vm/remote"
)

// This file is the client of `podinit --host`. The machine runs the same command line, with this one's stdio.

// greetingTimeout allows for a machine that is still booting.
const greetingTimeout = 30 * time.Second

// OnHost carries a command out in a virtual machine.
func (Commands) OnHost(s *commands.Session, r *commands.HostRequest) error {
	address, err := remote.ParseAddress(*r.Address)
	if err != nil {
		return fmt.Errorf("--host: %w", err)
	}
	m := machine{s, r, address}
	switch {
	case r.Apply != nil:
		return m.apply()
	case r.Copy != nil:
		return copyFiles(s, r.Copy, m)
	}
	if err := checkForHost(r.Call); err != nil {
		return err
	}
	return m.passOn()
}

// A machine is the one that a command line is for.
type machine struct {
	s *commands.Session
	*commands.HostRequest
	address remote.Address
}

func commandName(call *cmdline.Call) string { return strings.TrimPrefix(call.Path, "podinit ") }

// isOn reports whether a flag that takes no value is set.
func isOn(call *cmdline.Call, name string) bool {
	on := false
	for _, word := range commands.GivenFlags(call.Flags.All()) {
		if value, isIt := strings.CutPrefix(word, "--"+name+"="); isIt {
			on, _ = strconv.ParseBool(value)
		}
	}
	return on
}

// checkForHost refuses a command that would look in the machine for a file that the user has on this host.
func checkForHost(call *cmdline.Call) error {
	const passed = "ps,status,top,inspect,why,events,logs,metrics,start,stop,resume,restart,signal,exec,wait,rm,gc," +
		"scale,version,image ls,image rm,image tag,image prune,image pull,volume ls,volume inspect,volume rm"
	switch name := commandName(call); {
	case isOn(call, "machine") && len(commands.GivenFlags(call.Flags.All(), "machine"))+len(call.Operands) > 0:
		return errors.New("--machine: takes no target and no other flag")
	case slices.Contains(strings.Split(passed, ","), name), strings.HasPrefix(name, "rollout "):
		return nil
	case name == "down" && len(call.Operands) == 0:
		return nil
	case name == "down":
		return errors.New("--host: down takes no file there; write `down -n NAMESPACE`, or use `apply --prune` or `rm`")
	case name == "volume export", name == "volume import", name == "image import":
		files := call.Operands
		if name != "image import" {
			files = files[1:]
		}
		if slices.ContainsFunc(files, func(file string) bool { return file != "-" }) {
			return fmt.Errorf("--host: %s takes no file there; write - and redirect it", name)
		}
		return nil
	case name == "run" || name == "up":
		return fmt.Errorf("--host: %s is not for a machine; use `podinit --host ADDRESS apply`", name)
	default:
		return fmt.Errorf("--host: %s is not for a machine", name)
	}
}

func (m machine) dial() (*remote.Client, error) {
	notice := time.AfterFunc(5*time.Second, func() { m.s.Report.Infof("waiting for the machine to answer") })
	defer notice.Stop()
	client, err := remote.Dial(m.address, greetingTimeout)
	if err != nil {
		return nil, fmt.Errorf("--host %s: %w", *m.Address, err)
	}
	return client, nil
}

// flags returns the command's flags as the machine is to get them, less those with these names.
func (m machine) flags(except ...string) []string {
	words := commands.GivenFlags(m.Call.Flags.All(), append(except, "namespace", "root", "config")...)
	for i, word := range words {
		// The machine has another time zone.
		name, value, _ := strings.Cut(word, "=")
		if at, isTime := commands.ParseTime(value, time.Local); isTime && (name == "--since" || name == "--until") {
			words[i] = name + "=" + at.Format(time.RFC3339Nano)
		}
	}
	if m.s.Namespace != "" {
		words = append(words, "--namespace="+m.s.Namespace)
	}
	return words
}

func newRequest(words ...string) (request remote.Request) {
	for _, word := range words {
		request.Words = append(request.Words, []byte(word))
	}
	return request
}

// request returns the command line, less the flags with these names.
func (m machine) request(except ...string) remote.Request {
	call := m.Call
	if isOn(call, "machine") {
		return newRequest(steward.StopCommand)
	}
	words := append(strings.Fields(commandName(call)), m.flags(except...)...)
	if call.Command.Operands.Tail == cmdline.NoTail {
		return newRequest(slices.Concat(words, []string{"--"}, call.Operands)...)
	}
	return newRequest(slices.Concat(words, call.Operands, []string{"--"}, call.Tail)...)
}

func (m machine) passOn() error {
	s, name := m.s, commandName(m.Call)
	client, err := m.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	request := m.request()
	for _, variable := range []string{"TERM", "NO_COLOR"} {
		if value, set := os.LookupEnv(variable); set {
			request.Env = append(request.Env, variable+"="+value)
		}
	}
	if name == "why" && client.BootBefore != "" {
		return m.explain(client, request)
	}
	var stdin io.Reader
	readsKeys := name == "exec" && isOn(m.Call, "interactive")
	if readsKeys {
		stdin = s.Stdin
	} else if strings.HasSuffix(name, " import") {
		if err := checkArchiveInput(s); err != nil {
			return err
		}
		stdin = s.Stdin
	}
	isRaw := readsKeys && isOn(m.Call, "tty")
	if terminal := commands.Terminal(s.Stdout); terminal != nil {
		request.Terminal = new(sizeOf(terminal))
		defer forwardResizes(client, terminal, isRaw)()
	}
	if isRaw {
		defer commands.RawTerminal()()
	}
	return exitOf(client.Run(request, stdin, s.Stdout, s.Stderr))
}

// exitOf turns the outcome of a call into that of the command.
func exitOf(code int, err error) error {
	if err != nil || code == 0 {
		return err
	}
	return commands.ExitCode(code)
}

func sizeOf(terminal *os.File) remote.Size {
	size := winsize.Of(terminal)
	if size == nil {
		return remote.Size{}
	}
	return remote.Size{Rows: size.Row, Columns: size.Col}
}

// forwardResizes also hangs up on a signal that would end podinit, and leave the terminal raw.
func forwardResizes(client *remote.Client, terminal *os.File, isRaw bool) (stop func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGWINCH)
	if isRaw {
		signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	}
	go func() {
		for received := range signals {
			if received == unix.SIGWINCH {
				client.Resize(sizeOf(terminal))
			} else {
				client.Close()
			}
		}
	}()
	return func() { signal.Stop(signals) }
}

// explain is `why` on a machine whose last boot did not end well, and adds the account of that.
func (m machine) explain(client *remote.Client, request remote.Request) error {
	var answer bytes.Buffer
	code, err := client.Run(request, nil, &answer, m.s.Stderr)
	if err != nil {
		return err
	}
	text := answer.String()
	for line := range strings.Lines(client.BootBefore) {
		text += printable.Line(strings.TrimSuffix(line, "\n")) + "\n"
	}
	fields := map[string]json.RawMessage{}
	// After a failure there is no object.
	_ = json.Unmarshal(answer.Bytes(), &fields)
	fields["bootBefore"], _ = json.Marshal(client.BootBefore)
	return exitOf(code, m.s.Write(fields, text))
}
