package commands

import (
	"errors"
	"fmt"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/view"
	"podinit/image"
	"podinit/internal/report"
	"podinit/stage0/pods"
)

func (s *Session) imageCommand() cmdline.Command {
	return cmdline.Command{
		Name:    "image",
		Summary: "pull, import, list and remove images",
		Description: `podinit run pulls what a pod needs by itself; these commands manage the store.

Examples:
  podinit image pull redis:7
  docker save myapp:1 | podinit image import -
  podinit image ls
  podinit image prune --all`,
		SharesFlags: true,
		Define:      s.defineImage,
		Subcommands: []cmdline.Command{
			s.imagePullCommand(),
			s.imageImportCommand(),
			s.imageListCommand(),
			s.imageTagCommand(),
			s.imageRemoveCommand(),
			s.imagePruneCommand(),
		},
	}
}

func (s *Session) defineImage(f *cmdline.Flags) cmdline.Action {
	s.declareStore(f)
	return s.groupAction("is not an image command; use pull, import, ls, tag, rm or prune")
}

// declareStore declares the flags of every image command.
func (s *Session) declareStore(f *cmdline.Flags) {
	s.declareOutputAndRoot(f)
	s.declareConfig(f)
}

// Resolver returns what finds a pod's images, given the values of --image. Its root and options are still to be set.
func (s *Session) Resolver(mappings []string) image.Resolver {
	resolver := image.Resolver{
		Mappings: mappings,
		Warn:     func(message string) { s.Report.Log(report.Warning, message) },
	}
	if !s.isCore() {
		resolver.Fetch = s.program.Commands.Fetcher(s)
	}
	return resolver
}

// openStore opens the image store. It comes before anything is read, since it may execute podinit again.
// need, if it is not empty, is what the command cannot do in the core.
func (s *Session) openStore(need string) (*image.Store, error) {
	if err := s.chooseRoot(); err != nil {
		return nil, err
	}
	root := s.Root()
	if err := root.BecomeOwner(); err != nil {
		return nil, err
	}
	if need != "" && s.isCore() {
		return nil, s.requireFull(need)
	}
	// Workloads hold images even while they have no pod.
	if err := s.requireWorkloads(root); err != nil {
		return nil, err
	}
	// So do pods that can be started again.
	if s.isCore() && pods.AnySaved(root.Path) {
		return nil, s.requireFull("finding the images of detached pods")
	}
	operator, err := s.Operator()
	if err != nil {
		return nil, err
	}
	options := operator.Images
	options.Warn = s.Report.Warn
	options.Holders = func() (map[string]string, error) { return s.program.Workloads.HeldImages(root.Path) }
	return image.Open(root.Path, options)
}

// An AddImagesRequest is what `image pull` or `image import` asks for.
type AddImagesRequest struct {
	// References are pulled, and Archives imported. Only one of them is set.
	References, Archives []string
	// Name, if set, replaces that of the one image that is imported.
	Name  string
	Quiet bool
}

const quietFetchUsage = "show no progress, and print only ids"

func (s *Session) imagePullCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "pull",
		Summary:  "download images from their registries",
		Operands: cmdline.Operands{Usage: "REFERENCE...", Needs: "a reference, such as redis:7"},
		Description: `Logins are Docker's. Mirrors and plain HTTP are set in the operator's file.

Examples:
  podinit image pull redis:7 nginx
  podinit image pull -o json registry.example/team/app:1.4`,
		Define: s.defineImagePull,
	}
}

func (s *Session) defineImagePull(f *cmdline.Flags) cmdline.Action {
	var r AddImagesRequest
	f.Bool(&r.Quiet, "quiet q", quietFetchUsage)
	s.declareStore(f)
	return func(call *cmdline.Call) error {
		r.References = call.Operands
		return s.addImages(&r, "pulling an image")
	}
}

func (s *Session) imageImportCommand() cmdline.Command {
	return cmdline.Command{
		Name:    "import",
		Aliases: []string{"load"},
		Summary: "store the images of OCI layouts, docker archives and ACI files",
		Operands: cmdline.Operands{
			Usage: "FILE... | DIR... | oci:DIR[:TAG] | -",
			Needs: "an archive, a directory, or - for stdin",
		},
		Description: `An archive may be compressed with gzip, zstd, bzip2 or xz.

Examples:
  podinit image import app.tar.gz
  docker save myapp:1 | podinit image import -
  podinit image import oci:./layout:v2 --name myapp:2
  podinit image import base.aci worker.aci`,
		Define: s.defineImageImport,
	}
}

func (s *Session) defineImageImport(f *cmdline.Flags) cmdline.Action {
	var r AddImagesRequest
	name := f.String(&r.Name, "name", "call the image `NAME`, not what its archive does")
	f.Bool(&r.Quiet, "quiet q", quietFetchUsage)
	s.declareStore(f)
	return func(call *cmdline.Call) error {
		r.Archives = call.Operands
		if name.Given != nil && (len(r.Archives) > 1 || r.Name == "") {
			return errors.New("--name: takes one name, for one archive")
		}
		return s.addImages(&r, "importing an image")
	}
}

func (s *Session) addImages(r *AddImagesRequest, need string) error {
	s.reportAs(report.Options{Level: levelFor(r.Quiet)})
	store, err := s.openStore(need)
	if err != nil {
		return err
	}
	return s.program.Commands.AddImages(s, store, r)
}

func (s *Session) imageListCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "ls",
		Aliases:  []string{"list"},
		Summary:  "list the stored images, newest first",
		Operands: cmdline.Operands{Most: cmdline.None},
		Description: `SIZE is that of an image's files, including layers that it shares.

Examples:
  podinit image ls
  podinit image ls -o json`,
		Define: s.defineImageList,
	}
}

func (s *Session) defineImageList(f *cmdline.Flags) cmdline.Action {
	var quiet bool
	f.Bool(&quiet, "quiet q", "print only ids")
	s.declareStore(f)
	return func(*cmdline.Call) error {
		store, err := s.openStore("")
		if err != nil {
			return err
		}
		list, err := store.List()
		return errors.Join(err, s.Write(list, view.Images(list, quiet)))
	}
}

func (s *Session) imageRemoveCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "rm",
		Aliases:  []string{"remove"},
		Summary:  "remove images that no pod or workload is using",
		Operands: cmdline.Operands{Usage: "NAME... | ID...", Names: cmdline.Images, Needs: "a name or an id"},
		Description: `An image goes with its last name. An id, or the start of one, removes it with
all its names.

Examples:
  podinit image rm redis:7
  podinit image rm 3f57d9401f8d`,
		Define: s.defineImageRemove,
	}
}

func (s *Session) defineImageRemove(f *cmdline.Flags) cmdline.Action {
	s.declareStore(f)
	return func(call *cmdline.Call) (errs error) {
		store, err := s.openStore("")
		if err != nil {
			return err
		}
		removals := make([]image.Removal, len(call.Operands))
		for i, name := range call.Operands {
			if removals[i], err = store.Remove(name); err != nil {
				errs = errors.Join(errs, fmt.Errorf("image %s: %w", name, err))
			}
		}
		return errors.Join(errs, s.writeRemovals(removals...))
	}
}

func (s *Session) imagePruneCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "prune",
		Summary:  "remove images with no name, and what a killed pull left",
		Operands: cmdline.Operands{Most: cmdline.None},
		Description: `An image that a pod or a workload is using, or can be started again with, always stays.

Examples:
  podinit image prune
  podinit image prune --all -o json`,
		Define: s.defineImagePrune,
	}
}

func (s *Session) defineImagePrune(f *cmdline.Flags) cmdline.Action {
	var all bool
	f.Bool(&all, "all a", "remove named images too")
	s.declareStore(f)
	return func(*cmdline.Call) error {
		store, err := s.openStore("")
		if err != nil {
			return err
		}
		removal, err := store.Prune(all)
		return errors.Join(err, s.writeRemovals(removal))
	}
}

// writeRemovals prints their sum.
func (s *Session) writeRemovals(removals ...image.Removal) error {
	// JSON shows these lists as empty, not null.
	sum := image.Removal{Names: []string{}, Images: []string{}}
	for _, removal := range removals {
		sum.Names = append(sum.Names, removal.Names...)
		sum.Images = append(sum.Images, removal.Images...)
		sum.Freed += removal.Freed
	}
	return s.Write(sum, view.Removal(sum))
}
