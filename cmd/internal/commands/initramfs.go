package commands

import (
	"errors"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/vm"
)

const initramfsNeeds = "a manifest and --out FILE"

func (s *Session) initramfsCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "initramfs",
		Summary:  "pack a pod or an application, with its images, into an initramfs that boots it",
		Operands: cmdline.Operands{Usage: "FILE... | DIR... | -", Needs: initramfsNeeds},
		Description: `The archive has podinit as /init. The same input gives the same bytes.

Examples:
  podinit initramfs pod.yaml --out pod.cpio
  podinit initramfs pod.yaml --out pod.cpio --kernel-modules /lib/modules/$(uname -r) \
      --set modules=virtio_pci,virtio_net,virtio_blk --set ip=dhcp --set mount=/dev/vda:/data
  podinit initramfs compose.yaml --out box.cpio --kernel-modules /lib/modules/$(uname -r) \
      --set mode=appliance --set mount=/dev/vda:/var/lib/podinit --set control=vsock \
      --set modules=virtio_pci,virtio_blk,vmw_vsock_virtio_transport
  podinit initramfs pod.yaml --out - | gzip -n >pod.cpio.gz`,
		Define: s.defineInitramfs,
	}
}

// An InitramfsRequest is what `initramfs` asks for.
type InitramfsRequest struct {
	Manifest ManifestRequest
	// RunFlags are the flags that changed the manifest, as --NAME=VALUE, for the `podinit run` in the machine.
	// They lack those about variables and profiles, which may take their values from this host.
	RunFlags                 []string
	Out, Init, KernelModules string
	Settings, Files, Images  []string
}

func (s *Session) defineInitramfs(f *cmdline.Flags) cmdline.Action {
	var r InitramfsRequest
	f.String(&r.Out, "out", "write the archive to `FILE`, or for - to stdout")
	f.Strings(&r.Settings, "set", "store a setting, given as `KEY=VALUE`: "+strings.Join(vm.Keys(), ", "))
	f.String(&r.KernelModules, "kernel-modules",
		"take modules from `DIR`, the /lib/modules/RELEASE of the kernel to boot")
	f.Strings(&r.Files, "add", "copy a file or directory to the machine's root, given as `SOURCE:/PATH`")
	f.String(&r.Init, "init", "use the static podinit `FILE`, which may be for another processor").Default = "this one"
	s.declareRoot(f)
	declareImages(f, &r.Images)
	s.declareConfig(f)
	own := len(f.All())
	r.Manifest.declare(f, "host")
	r.Manifest.declareFolders(f)
	declarePublications(f, new([]Publication))
	manifestFlags := f.All()[own:]
	return func(call *cmdline.Call) error {
		if r.Out == "" {
			return call.UsageError(errors.New("initramfs needs " + initramfsNeeds))
		}
		r.Manifest.Files = call.Operands
		r.RunFlags = GivenFlags(manifestFlags, "env", "env-file", "profile")
		if s.Namespace != "" {
			r.RunFlags = append(r.RunFlags, "--namespace="+s.Namespace)
		}
		return s.initramfs(&r)
	}
}

func (s *Session) initramfs(r *InitramfsRequest) error {
	if r.Out == "-" && Terminal(s.Stdout) != nil {
		return errors.New("--out: stdout is a terminal; name a file")
	}
	if err := s.requireFull("making an initramfs"); err != nil {
		return err
	}
	return s.program.Commands.Initramfs(s, r)
}
