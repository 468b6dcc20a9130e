package cgroup

import (
	"errors"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
)

// Cgroup v2 has no files for devices. It asks an eBPF program at each open and mknod.

// An instruction is the kernel's struct bpf_insn, on a little-endian machine.
type instruction struct {
	opcode uint8
	// registers has the destination in its low four bits, and the source in the high ones.
	registers uint8
	offset    int16
	immediate int32
}

const (
	opLoadWord       = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
	opMove           = unix.BPF_ALU | unix.BPF_MOV | unix.BPF_K
	opAnd            = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
	opShiftRight     = unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K
	opJumpIfNotEqual = unix.BPF_JMP | unix.BPF_JNE | unix.BPF_K
	opJumpIfAnyBitOf = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
	opExit           = unix.BPF_JMP | unix.BPF_EXIT
)

// The program's registers. The kernel fixes the first two.
const (
	regVerdict = iota
	regRequest
	regKind
	regAccess
	regMajor
	regMinor
)

// compile returns a program that tries each entry in turn, and denies what none allows.
func (l allowList) compile() []instruction {
	if l.all {
		return verdict(1)
	}
	// The request is three words: the access above the kind, the major number, and the minor.
	program := []instruction{
		{opLoadWord, regRequest<<4 | regKind, 0, 0},
		{opAnd, regKind, 0, 0xffff},
		{opLoadWord, regRequest<<4 | regAccess, 0, 0},
		{opShiftRight, regAccess, 0, 16},
		{opLoadWord, regRequest<<4 | regMajor, 4, 0},
		{opLoadWord, regRequest<<4 | regMinor, 8, 0},
	}
	for _, entry := range l.entries {
		program = append(program, entry.compile()...)
	}
	return append(program, verdict(0)...)
}

// compile returns code that allows a request which a covers, and else goes on to what follows it.
func (a allowed) compile() []instruction {
	kind := int32(unix.BPF_DEVCG_DEV_CHAR)
	if a.kind == "b" {
		kind = unix.BPF_DEVCG_DEV_BLOCK
	}
	tests := []instruction{{opJumpIfNotEqual, regKind, 0, kind}}
	if denied := a.deniedAccess(); denied != 0 {
		tests = append(tests, instruction{opJumpIfAnyBitOf, regAccess, 0, denied})
	}
	if a.major != runspec.AnyNumber {
		tests = append(tests, instruction{opJumpIfNotEqual, regMajor, 0, int32(a.major)})
	}
	if a.minor != runspec.AnyNumber {
		tests = append(tests, instruction{opJumpIfNotEqual, regMinor, 0, int32(a.minor)})
	}
	code := append(tests, verdict(1)...)
	for i := range tests {
		code[i].offset = int16(len(code) - i - 1)
	}
	return code
}

// deniedAccess returns the BPF_DEVCG_ACC_* bits that a lacks.
func (a allowed) deniedAccess() (bits int32) {
	// The letters are in the order of the bits.
	for bit, letter := range "mrw" {
		if !strings.ContainsRune(a.access, letter) {
			bits |= 1 << bit
		}
	}
	return bits
}

func verdict(allow int32) []instruction {
	return []instruction{{opMove, regVerdict, 0, allow}, {opExit, 0, 0, 0}}
}

// attachDeviceFilter adds a filter to those of d and its ancestors, all of which must allow a request.
func (d Dir) attachDeviceFilter(list allowList) error {
	program, err := loadDeviceFilter(list.compile())
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(program) }()
	dir, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	request := struct{ target, program, kind, flags uint32 }{
		target:  uint32(dir),
		program: uint32(program),
		kind:    unix.BPF_CGROUP_DEVICE,
		flags:   unix.BPF_F_ALLOW_MULTI,
	}
	_, err = bpf(unix.BPF_PROG_ATTACH, unsafe.Pointer(&request), unsafe.Sizeof(request))
	return os.NewSyscallError("attach the eBPF program", err)
}

// loadDeviceFilter gives a program to the kernel, and returns its descriptor.
func loadDeviceFilter(program []instruction) (fd int, err error) {
	// The program calls no helper, so the kernel asks for no particular licence.
	request := struct {
		kind, count uint32
		program     *instruction
		licence     *byte
	}{
		kind:    unix.BPF_PROG_TYPE_CGROUP_DEVICE,
		count:   uint32(len(program)),
		program: &program[0],
		licence: new(byte),
	}
	// The verifier gives up with EAGAIN when a signal is pending.
	const tries = 32
	for range tries {
		fd, err = bpf(unix.BPF_PROG_LOAD, unsafe.Pointer(&request), unsafe.Sizeof(request))
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, os.NewSyscallError("load the eBPF program", err)
}

func bpf(command uintptr, request unsafe.Pointer, size uintptr) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(request), size)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}
