package task

import (
	"os"
	"unsafe"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // enters namespaces before Go starts
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/seccomp"
)

// BecomeLibcontainerInit does not return if libcontainer started this process.
func BecomeLibcontainerInit() {
	if len(os.Args) > 1 && os.Args[1] == "init" && os.Getenv("_LIBCONTAINER_INITPIPE") != "" {
		if os.Args[0] == InitWithoutStatx {
			hideStatx()
		}
		libcontainer.Init()
	}
}

// ForLibcontainer converts a process, but for its stdio.
func ForLibcontainer(p *specs.Process) *libcontainer.Process {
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
			Bounding: granted.Bounding, Effective: granted.Effective, Permitted: granted.Permitted,
			Inheritable: granted.Inheritable, Ambient: granted.Ambient,
		},
	}
	for _, gid := range p.User.AdditionalGids {
		process.AdditionalGroups = append(process.AdditionalGroups, int(gid))
	}
	for _, limit := range p.Rlimits {
		process.Rlimits = append(
			process.Rlimits,
			configs.Rlimit{Type: RlimitNumber(limit), Soft: limit.Soft, Hard: limit.Hard},
		)
	}
	return process
}

// AskForConsole has libcontainer make the terminal. Call collect once it has run.
func AskForConsole(process *libcontainer.Process, t *Terminal) (collect func(), err error) {
	ours, theirs, err := utils.NewSockPair("console")
	if err != nil {
		return nil, err
	}
	process.ConsoleSocket, process.ConsoleHeight, process.ConsoleWidth = theirs, t.Rows, t.Columns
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
				t.adopt(fds[0])
			}
		}
	}, nil
}

// InitWithoutStatx, as its name, has libcontainer's init give up statx early. It
// can do without, but fails if it has it at first and then loses it to the container's filter.
const InitWithoutStatx = "podinit-oci:no-statx"

// hideStatx changes no verdict: the container's filter comes later, and so prevails.
func hideStatx() {
	filter, err := seccomp.Compile(&specs.LinuxSeccomp{
		DefaultAction: specs.ActAllow,
		Architectures: []specs.Arch{specs.ArchX86, specs.ArchX32, specs.ArchARM},
		Syscalls: []specs.LinuxSyscall{
			{Names: []string{"statx"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
		},
	})
	if err == nil {
		program := unix.SockFprog{Len: uint16(len(filter.Program)), Filter: &filter.Program[0]}
		_, _, _ = unix.RawSyscall(
			unix.SYS_SECCOMP,
			unix.SECCOMP_SET_MODE_FILTER,
			uintptr(filter.Flags),
			uintptr(unsafe.Pointer(&program)),
		)
	}
}
