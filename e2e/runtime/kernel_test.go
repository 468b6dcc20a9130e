package runtime

import (
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestLibcontainerTakesAnOldKernel(t *testing.T) {
	t.Parallel()
	for name, number := range map[string]uint32{
		"mount_setattr": unix.SYS_MOUNT_SETATTR, "close_range": unix.SYS_CLOSE_RANGE, "openat2": unix.SYS_OPENAT2,
		"fsopen": unix.SYS_FSOPEN,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, "auto")
			b.program = append(b.program, "--debug")
			podtest.BlockSyscall(t, number, unix.ENOSYS)
			b.contains(b.run("echo $((6 * 7))"), "engine: libcontainer, for a kernel without "+name, "42\n")
			b.leftNothing()
		})
	}
}

// Without them, a container could be made but never signalled.
func TestAKernelWithoutPidfdsIsRefused(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		podtest.BlockSyscall(b, unix.SYS_PIDFD_OPEN, unix.ENOSYS)
		b.save()
		b.refuses("lacks pidfd_open; podinit-oci needs Linux 5.3", "create", b.id)
		b.leftNothing()
	})
}
