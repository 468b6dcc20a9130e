package vm

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/fullcall"
	"podinit/vm/internal/retry"
)

// A disk is a block device or a share, and where it goes.
type disk struct {
	source, target string
	// kind is empty if it is to be found by trial.
	kind  string
	flags uintptr
	data  string
}

// parseDisk reads the value of the setting mount.
func parseDisk(text string) (disk, error) {
	fields := append(strings.SplitN(text, ":", 4), "", "", "")
	d := disk{source: fields[0], target: path.Clean(fields[1]), kind: fields[2]}
	switch {
	case d.source == "" || !path.IsAbs(d.target):
		return d, errors.New("must be SOURCE:/PATH[:TYPE[:OPTIONS]], such as /dev/vda:/data or share:/data:virtiofs")
	case d.target == "/":
		return d, errors.New("cannot replace the root; choose that with the kernel's root=")
	case slices.Contains([]string{"/dev", "/proc", "/run", "/sys", runDir}, d.target):
		return d, fmt.Errorf("cannot hide %s, which podinit needs; choose another path", d.target)
	case d.kind == "" && !d.isDevice():
		return d, fmt.Errorf("%s is not a device, so it needs a type, as in %[1]s:%s:virtiofs", d.source, d.target)
	}
	for option := range strings.SplitSeq(fields[3], ",") {
		if flag, isFlag := mountFlag(option); isFlag {
			d.flags |= flag
		} else {
			d.data = strings.TrimPrefix(d.data+","+option, ",")
		}
	}
	return d, nil
}

// mountFlag looks up an option that is a flag of mount(2), and not the filesystem's own.
func mountFlag(option string) (flag uintptr, isFlag bool) {
	switch option {
	case "", "defaults", "rw":
		return 0, true
	case "ro":
		return unix.MS_RDONLY, true
	case "nosuid":
		return unix.MS_NOSUID, true
	case "nodev":
		return unix.MS_NODEV, true
	case "noexec":
		return unix.MS_NOEXEC, true
	case "sync":
		return unix.MS_SYNCHRONOUS, true
	case "dirsync":
		return unix.MS_DIRSYNC, true
	case "noatime":
		return unix.MS_NOATIME, true
	case "nodiratime":
		return unix.MS_NODIRATIME, true
	case "relatime":
		return unix.MS_RELATIME, true
	case "strictatime":
		return unix.MS_STRICTATIME, true
	case "lazytime":
		return unix.MS_LAZYTIME, true
	}
	return 0, false
}

func (d disk) isDevice() bool {
	return strings.HasPrefix(d.source, "/dev/") || strings.HasPrefix(d.source, "LABEL=") ||
		strings.HasPrefix(d.source, "UUID=")
}

// DiskCall names the call that package disks answers.
const DiskCall = "disk"

// A DiskRequest asks for a device to be formatted if it is blank, or checked if it was not unmounted.
type DiskRequest struct {
	Device string
	// Type is empty if the setting names none.
	Type string
}

func readyDisk(ctx context.Context, request DiskRequest) error {
	return fullcall.Call{Name: DiskCall, Need: "an appliance's disk"}.Do(ctx, request, nil)
}

// mount waits for the device, if the disk has one, gives it to ready unless that is nil, and mounts it.
func (d disk) mount(ctx context.Context, ready func(device string) error) error {
	source := d.source
	if d.isDevice() {
		err := retry.Until(ctx, func() (err error) {
			source, err = findDevice(d.source)
			return err
		})
		if err == nil && ready != nil {
			err = ready(source)
		}
		if err != nil {
			return err
		}
	}
	if err := makeMountPoint(d.target); err != nil {
		return err
	}
	if d.kind == "" {
		return d.mountByTrial(source)
	}
	return d.explain(unix.Mount(source, d.target, d.kind, d.flags, d.data))
}

// explain turns an errno of mount(2) into advice.
func (d disk) explain(err error) error {
	switch {
	case (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS)) && d.isDevice() && d.flags&unix.MS_RDONLY == 0:
		return errors.New("the disk is read-only; add the option ro")
	case errors.Is(err, unix.ENODEV):
		return fmt.Errorf("the kernel has no %s; list its module", d.kind)
	case errors.Is(err, unix.EINVAL) && d.kind == "virtiofs":
		return errors.New("no share has that tag, or an option is wrong; is virtio_pci or virtio_mmio loaded?")
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("it holds no %s, or an option is wrong", d.kind)
	default:
		return err
	}
}

// mountByTrial tries each filesystem that the kernel has for disks.
func (d disk) mountByTrial(device string) error {
	known, err := os.ReadFile("/proc/filesystems")
	if err != nil {
		return err
	}
	var tried []string
	for line := range strings.Lines(string(known)) {
		kind, needsDevice := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "\t")
		if !needsDevice || kind == "fuseblk" {
			continue
		}
		if err := unix.Mount(device, d.target, kind, d.flags|unix.MS_SILENT, d.data); !errors.Is(err, unix.EINVAL) {
			return d.explain(err)
		}
		tried = append(tried, kind)
	}
	return fmt.Errorf("it holds none of %s, or an option is wrong", strings.Join(tried, ", "))
}

// findDevice returns the node of a device that is given by its path, LABEL= or UUID=.
func findDevice(source string) (string, error) {
	candidates := []string{source}
	if !path.IsAbs(source) {
		entries, _ := os.ReadDir("/sys/class/block")
		candidates = nil
		for _, entry := range entries {
			candidates = append(candidates, "/dev/"+entry.Name())
		}
	}
	for _, name := range candidates {
		// A device's node appears a moment before it can be opened.
		device, err := os.Open(name)
		if err != nil {
			continue
		}
		found := name == source || extIsCalled(device, source)
		_ = device.Close()
		if found {
			return name, nil
		}
	}
	if !path.IsAbs(source) {
		return "", errors.New("no disk has such an ext2, ext3 or ext4 filesystem, or its driver is not loaded")
	}
	return "", errors.New("there is no such disk, or its driver is not loaded")
}

// extIsCalled compares LABEL=… or UUID=… with the superblock of ext2, ext3 or ext4.
func extIsCalled(device *os.File, name string) bool {
	const superblock, magic, uuid, label, end = 1024, 0x38, 0x68, 0x78, 0x88
	block := make([]byte, end)
	if _, err := device.ReadAt(block, superblock); err != nil || string(block[magic:magic+2]) != "\x53\xef" {
		return false
	}
	return name == "LABEL="+unix.ByteSliceToString(block[label:]) ||
		strings.EqualFold(strings.ReplaceAll(name, "-", ""), "UUID="+hex.EncodeToString(block[uuid:label]))
}
