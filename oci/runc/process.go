package runc

import (
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/task"
)

// convertProcess converts a process, but for its stdio.
func convertProcess(p *specs.Process) *libcontainer.Process {
	granted := p.Capabilities
	process := &libcontainer.Process{
		Args:            p.Args,
		Env:             p.Env,
		Cwd:             p.Cwd,
		UID:             int(p.User.UID),
		GID:             int(p.User.GID),
		NoNewPrivileges: &p.NoNewPrivileges,
		AppArmorProfile: p.ApparmorProfile,
		Label:           p.SelinuxLabel,
		Scheduler:       p.Scheduler,
		IOPriority:      p.IOPriority,
		Capabilities: &configs.Capabilities{
			Bounding:    granted.Bounding,
			Effective:   granted.Effective,
			Permitted:   granted.Permitted,
			Inheritable: granted.Inheritable,
			Ambient:     granted.Ambient,
		},
	}
	for _, gid := range p.User.AdditionalGids {
		process.AdditionalGroups = append(process.AdditionalGroups, int(gid))
	}
	for _, limit := range p.Rlimits {
		converted := configs.Rlimit{Type: task.RlimitNumber(limit), Soft: limit.Soft, Hard: limit.Hard}
		process.Rlimits = append(process.Rlimits, converted)
	}
	return process
}

// askForConsole has libcontainer make the terminal. Call collect once it has run.
func askForConsole(process *libcontainer.Process, t *task.Terminal) (collect func(), err error) {
	ours, theirs, err := utils.NewSockPair("console")
	if err != nil {
		return nil, err
	}
	process.ConsoleSocket = theirs
	process.ConsoleHeight, process.ConsoleWidth = t.Rows, t.Columns
	return func() {
		defer func() { _ = ours.Close() }()
		_ = theirs.Close()
		control := make([]byte, unix.CmsgSpace(4))
		_, length, _, _, err := unix.Recvmsg(int(ours.Fd()), make([]byte, unix.PathMax), control, unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(control[:length])
		for _, message := range messages {
			if fds, _ := unix.ParseUnixRights(&message); len(fds) == 1 {
				t.Adopt(fds[0])
			}
		}
	}, nil
}
