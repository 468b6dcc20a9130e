package initramfs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"podinit/vm"
	"podinit/vm/internal/kmod"
)

// sharedNetworkModules are those of a namespace's network. Nothing in a machine loads a module on demand.
func sharedNetworkModules() []string {
	return strings.Fields(`tun veth nf_tables
		nft_ct nft_nat nft_chain_nat nft_masq nft_numgen nft_reject_inet nft_fib_inet`)
}

// A need is a driver that a setting calls for.
type need struct {
	setting string
	// usual is the module to advise. Any other will do if its file's path has one of the parts, and it is packed.
	usual string
	parts []string
}

func needsOf(d vm.Devices) (needs []need) {
	add := func(setting, usual string, parts ...string) { needs = append(needs, need{setting, usual, parts}) }
	for _, m := range d.Mounts {
		setting := "the mount of " + m.Source
		switch name := strings.TrimPrefix(m.Source, "/dev/"); {
		case !m.IsDevice:
		case name == m.Source:
			add(setting, "virtio_blk",
				"drivers/block/", "drivers/nvme/", "drivers/scsi/", "drivers/mmc/", "drivers/nvdimm/")
			add(setting, "ext4")
		case strings.HasPrefix(name, "vd"):
			add(setting, "virtio_blk")
		case strings.HasPrefix(name, "nvme"):
			add(setting, "nvme")
		case strings.HasPrefix(name, "sd"):
			add(setting, "sd_mod")
		case strings.HasPrefix(name, "xvd"):
			add(setting, "xen_blkfront")
		}
		switch kind := cmp.Or(m.Type, "ext4"); kind {
		case "ext2", "ext3", "ext4":
			if m.Type == "" {
				add(setting, "ext4",
					"fs/xfs/", "fs/btrfs/", "fs/fat/", "fs/squashfs/", "fs/erofs/", "fs/isofs/", "fs/f2fs/")
			} else {
				add(setting, "ext4")
			}
		case "9p":
			add(setting, "9p")
			add(setting, "9pnet_virtio")
		case "iso9660":
			add(setting, "isofs")
		case "virtiofs", "xfs", "btrfs", "vfat", "exfat", "squashfs", "erofs", "f2fs":
			add(setting, kind)
		}
	}
	if d.Network {
		add("ip", "virtio_net", "drivers/net/ethernet/", "drivers/net/hyperv/", "drivers/net/vmxnet3/", "xen-netfront")
	}
	if d.ResultPort {
		add("result", "virtio_console")
	}
	for _, control := range d.Controls {
		if control.Port != "" {
			add("control", "virtio_console")
		} else {
			add("control", "vmw_vsock_virtio_transport", "hv_sock", "vmci_transport")
		}
	}
	if d.Watchdog {
		add("watchdog", "i6300esb", "wdt", "softdog", "_wdog")
	}
	return needs
}

// warnOfDrivers names each driver that the settings need, and that is neither among the packed files nor built in.
// index is nil if the kernel's modules were not given.
func (b *builder) warnOfDrivers(index *kmod.Index, packed []string) {
	has := func(n need) bool {
		isUsual := func(file string) bool { return kmod.NameOf(file) == n.usual }
		isOther := func(file string) bool {
			return slices.ContainsFunc(n.parts, func(part string) bool { return strings.Contains(file, part) })
		}
		isBuiltIn := index != nil &&
			(index.IsBuiltIn(n.usual) || n.usual == "virtio_pci" && index.IsBuiltIn("virtio_mmio"))
		return isBuiltIn || slices.ContainsFunc(packed, isUsual) || slices.ContainsFunc(packed, isOther)
	}
	needs := needsOf(b.settings.Devices())
	// A virtio driver needs its bus too, unless another driver has been chosen in its place.
	for _, n := range needs {
		if strings.Contains(n.usual, "virtio") && (!has(n) || has(need{usual: n.usual})) {
			needs = append(needs, need{n.setting, "virtio_pci", []string{"virtio_mmio"}})
		}
	}
	var missing []string
	for _, n := range needs {
		if has(n) || slices.Contains(missing, n.usual) {
			continue
		}
		missing = append(missing, n.usual)
		if index != nil {
			b.warn(fmt.Errorf("%s needs a driver that is neither packed nor built in, such as %s; "+
				"add --set modules=%[2]s", n.setting, n.usual))
		}
	}
	if index == nil && len(missing) > 0 && !b.archive.Has(kmod.Dir) {
		b.warn(fmt.Errorf("no module is packed, so the kernel must have these drivers or their like built in: %s; "+
			"--kernel-modules checks that", strings.Join(missing, ", ")))
	}
}
