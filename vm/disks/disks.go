// Package disks readies an appliance's disk to be mounted: it makes a filesystem on one that is blank, and checks
// one that was not unmounted. e2fsprogs does both. Only the full program imports this package.
package disks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/vm"
)

// These are the programs that an appliance needs for its disks.
const (
	Formatter = "mkfs.ext4"
	Checker   = "e2fsck"
)

// While a disk is being formatted, its last block holds the mark. A power cut can then leave a disk that is neither
// blank nor usable, and the mark shows that it was blank and has never been mounted.
const (
	markSize = 4096
	mark     = "podinit found this disk blank, and is formatting it; version 1\n"
)

// Ready answers vm.DiskCall.
func Ready(r vm.DiskRequest) error { return ready(r, report.Stderr()) }

func ready(r vm.DiskRequest, reporter *report.Reporter) error {
	// The kernel refuses this for a device that is mounted, or of which a partition is.
	disk, err := os.OpenFile(r.Device, os.O_RDONLY|unix.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil
	} else if err != nil {
		return err
	}
	found, err := examine(disk, reporter)
	if err := errors.Join(err, disk.Close()); err != nil {
		return err
	}
	switch {
	case found.isBlank:
		return format(r.Device, cmp.Or(r.Type, "ext4"), found.size, reporter)
	case found.isUnclean:
		return check(r.Device, reporter)
	default:
		return nil
	}
}

// A finding is what a disk holds.
type finding struct {
	size int64
	// isUnclean is set for an ext2, ext3 or ext4 that was not unmounted, or in which the kernel has found errors.
	isBlank, isUnclean bool
}

func examine(disk *os.File, reporter *report.Reporter) (found finding, err error) {
	if found.size, err = disk.Seek(0, io.SeekEnd); err != nil || found.size < 2*markSize {
		return found, err
	}
	first, last := make([]byte, markSize), make([]byte, markSize)
	if _, err := disk.ReadAt(first, 0); err != nil {
		return found, err
	}
	if _, err := disk.ReadAt(last, found.size-markSize); err != nil {
		return found, err
	}
	const superblock, atMagic, atState, atIncompatible = 1024, 0x38, 0x3a, 0x60
	const magic, stateClean, needsRecovery = 0xef53, 1, 4
	field := func(offset int) uint16 { return binary.LittleEndian.Uint16(first[superblock+offset:]) }
	const atLastMount = 0x2c
	isExt := field(atMagic) == magic
	wasMounted := isExt && field(atLastMount)|field(atLastMount+2) != 0
	switch {
	case bytes.Equal(last, markBlock()) && !wasMounted && (isExt || isZero(first)):
		found.isBlank = true
	case isExt:
		found.isUnclean = field(atState) != stateClean || field(atIncompatible)&needsRecovery != 0
	case isZero(first) && isZero(last):
		found.isBlank, err = holdsOnlyZeros(disk, found.size, reporter)
	}
	return found, err
}

func markBlock() []byte { return append([]byte(mark), make([]byte, markSize-len(mark))...) }

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// holdsOnlyZeros reads all of a disk, since a database or an encrypted volume need have no signature.
func holdsOnlyZeros(disk *os.File, size int64, reporter *report.Reporter) (bool, error) {
	buffer, zeros := make([]byte, 1<<20), make([]byte, 1<<20)
	told := time.Now()
	for offset := int64(0); offset < size; offset += int64(len(buffer)) {
		piece := buffer[:min(size-offset, int64(len(buffer)))]
		if _, err := disk.ReadAt(piece, offset); err != nil || !bytes.Equal(piece, zeros[:len(piece)]) {
			return false, err
		}
		if time.Since(told) > 10*time.Second {
			told = time.Now()
			reporter.Infof("%s may be blank; %d%% of it has been read", disk.Name(), offset*100/size)
		}
	}
	return true, nil
}

func format(device, kind string, size int64, reporter *report.Reporter) error {
	if !slices.Contains([]string{"ext2", "ext3", "ext4"}, kind) {
		return fmt.Errorf("it is blank, and podinit makes only ext2, ext3 and ext4; format it as %s first", kind)
	}
	program := findProgram(Formatter)
	if program == "" {
		return fmt.Errorf("it is blank, and the machine has no %s to format it", Formatter)
	}
	reporter.Infof("%s is blank; making %s on it", device, kind)
	if err := writeLastBlock(device, size, markBlock()); err != nil {
		return err
	}
	// The filesystem ends before the mark, which a discard would erase.
	kibibytes := fmt.Sprint((size-markSize)/1024, "k")
	cmd := exec.Command(program, "-q", "-F", "-t", kind, "-E", "nodiscard", device, kibibytes)
	// The program takes a type from its name too.
	cmd.Args[0] = "mke2fs"
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", Formatter, err, strings.TrimSpace(string(output)))
	}
	return writeLastBlock(device, size, make([]byte, markSize))
}

// writeLastBlock makes all earlier writes durable first, and then its own.
func writeLastBlock(device string, size int64, block []byte) error {
	disk, err := os.OpenFile(device, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err = disk.Sync(); err == nil {
		_, err = disk.WriteAt(block, size-markSize)
	}
	return errors.Join(err, disk.Sync(), disk.Close())
}

// check makes only the repairs that are safe without a person, and refuses a filesystem that needs others.
func check(device string, reporter *report.Reporter) error {
	program := findProgram(Checker)
	if program == "" {
		reporter.Warnf("%s was not unmounted, and the machine has no %s to check it", device, Checker)
		return nil
	}
	reporter.Infof("%s was not unmounted; checking it", device)
	output, err := exec.Command(program, "-f", "-p", device).CombinedOutput()
	text := strings.TrimSpace(string(output))
	const firstFailure = 4
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	if err == nil || hasExited && exit.ExitCode() > 0 && exit.ExitCode() < firstFailure {
		reporter.Infof("%s", text)
		return nil
	}
	return fmt.Errorf("it is left unmounted, for a repair by hand: %s: %w: %s", Checker, err, text)
}

// findProgram returns "" if there is none. A machine's init has no $PATH.
func findProgram(name string) string {
	for _, dir := range []string{"/usr/local/sbin/", "/usr/sbin/", "/sbin/", "/usr/bin/", "/bin/"} {
		if unix.Access(dir+name, unix.X_OK) == nil {
			return dir + name
		}
	}
	return ""
}
