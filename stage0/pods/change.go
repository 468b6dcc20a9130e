package pods

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/control"
	"podinit/internal/link"
	"podinit/internal/lock"
	"podinit/internal/procstat"
)

// This file has what a command needs to give a live pod a new manifest.

// ErrOutdated means that the pod's PID 1 is of a release that cannot change in place.
var ErrOutdated = errors.New("its PID 1 is of an earlier release")

// Describe asks PID 1 what the pod is now.
func (p *Pod) Describe() (*link.Description, error) {
	body, err := p.call("GET /v1/revision", nil, answerTimeout)
	if control.HasStatus(err, control.StatusNotFound) {
		return nil, ErrOutdated
	}
	if err != nil {
		return nil, err
	}
	description := &link.Description{}
	if err := json.Unmarshal(body, description); err != nil || description.Pod == nil {
		return nil, ErrOutdated
	}
	return description, nil
}

// RunPid returns the pid of the `podinit run` that is the pod's PID 1 or waits for that, or 0 if there is none.
func (p *Pod) RunPid() int {
	client, err := p.client(answerTimeout)
	if err != nil {
		return 0
	}
	conn, err := client.Dial()
	if err != nil {
		return 0
	}
	defer func() { _ = conn.Close() }()
	peer := control.Peer(conn)
	if peer == nil || peer.Pid == 0 {
		return 0
	}
	pid := int(peer.Pid)
	if stat, err := procstat.Read(pid); err == nil && strings.HasPrefix(commandLine(pid), "podinit\x00pod\x00") {
		pid = stat.Parent
	}
	// The parent of a detached PID 1 may be any subreaper.
	if program, words, _ := strings.Cut(commandLine(pid), "\x00"); !strings.Contains(program, "podinit") ||
		!slices.Contains(strings.Split(words, "\x00"), "run") {
		return 0
	}
	return pid
}

func commandLine(pid int) string {
	words, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return string(words)
}

// Change sends PID 1 a change, calls sent, and waits until the change is over. After an error other than
// the result's, the change may or may not go on.
func (p *Pod) Change(change *link.Change, sent func()) (result link.ChangeResult, err error) {
	query := url.Values{"encoding": {strconv.FormatUint(link.ChangeEncoding(), 10)}}
	response, err := p.open(control.Request{Route: "POST /v1/revision", Query: query}, answerTimeout)
	if err != nil {
		return result, err
	}
	defer response.Close()
	_ = response.Conn.SetDeadline(time.Now().Add(answerTimeout))
	if err := change.Send(response.Conn); err != nil {
		return result, fmt.Errorf("send pod %s the change: %w", p.Name, err)
	}
	sent()
	var line []byte
	for pinged := *p; ; {
		_ = response.Conn.SetDeadline(time.Now().Add(answerTimeout))
		more, err := response.Stream().ReadBytes('\n')
		line = append(line, more...)
		if err == nil {
			return result, json.Unmarshal(line, &result)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return result, p.explain(control.ReadError(err), 0)
		}
		// A change may take any time, for as long as PID 1 shows that it is alive.
		if _, err := pinged.call("GET /v1/why", nil, silenceTimeout); errors.Is(err, os.ErrDeadlineExceeded) {
			return result, err
		}
	}
}

// State returns the state as it was last read.
func (p *Pod) State() State { return p.state }

// LastSaved returns what would start a live pod again. Its error may be ErrNotSaved.
func (p *Pod) LastSaved() (*Saved, error) { return p.readSaved() }

// Encode gives the text that a pod's record holds.
func (s Saved) Encode() ([]byte, error) {
	s.Version, s.Boot = savedVersion, BootID()
	return json.Marshal(s)
}

// Update changes the state of a live pod, for a command that does not hold its directory.
func (p *Pod) Update(change func(*State)) error {
	file, err := os.OpenFile(p.File(stateFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := lock.Gate.TakeWithin(file, false, gateTimeout); err != nil {
		return err
	}
	defer lock.Gate.Release(file)
	state, err := readState(file)
	if err != nil {
		return err
	}
	if state.Life != p.state.Life {
		return fmt.Errorf("pod %s %w", p.Name, errEnded)
	}
	change(&state)
	p.state = state
	return (&Dir{Lock: file}).write(state)
}

// CheckNewClaims is CheckClaims for uses that are to replace the pod's own.
func (p *Pod) CheckNewClaims(uses, others []ClaimUse) error {
	for i := range uses {
		uses[i].Pod = p.Name
	}
	return CheckClaims(p.root, uses, others)
}

// AddClaims is HoldClaims for a live pod, which keeps those that it has.
func (p *Pod) AddClaims(uses, others []ClaimUse) error {
	if len(uses) == 0 {
		return nil
	}
	mutex, err := lockClaims(p.root)
	if err != nil {
		return fmt.Errorf("lock the claims: %w", err)
	}
	defer func() {
		lock.Gate.Release(mutex)
		_ = mutex.Close()
	}()
	if err := p.CheckNewClaims(uses, others); err != nil {
		return err
	}
	return p.Update(func(s *State) { s.Claims = append(s.Claims, uses...) })
}
