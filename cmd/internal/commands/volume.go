package commands

import (
	"errors"

	"podinit/cmd/internal/cmdline"
)

// A VolumeRequest is what a `volume` command asks for.
type VolumeRequest struct {
	// Verb is the subcommand's name.
	Verb string
	// Claims are each NAME or NAMESPACE/NAME.
	Claims []string
	// Archive is for export and import. It is "-" for stdout or stdin.
	Archive        string
	Quiet, Replace bool
}

func (s *Session) volumeCommand() cmdline.Command {
	const needsClaim = "the name of a claim"
	claims := cmdline.Operands{Usage: "CLAIM...", Names: cmdline.Claims, Needs: needsClaim}
	claimAndFile := cmdline.Operands{Usage: "CLAIM [FILE | -]", Names: cmdline.Claims, Needs: needsClaim}
	return cmdline.Command{
		Name:    "volume",
		Summary: "list, back up, restore and remove the claims in which pods keep their data",
		Description: `A claim is NAME or NAMESPACE/NAME. A pod makes its claims by itself.

Examples:
  podinit volume ls
  podinit volume export shop/data data.tar.gz
  podinit volume import -n staging data data.tar.gz`,
		SharesFlags: true,
		Define: func(f *cmdline.Flags) cmdline.Action {
			s.declareOutputAndRoot(f)
			return s.groupAction("is not a volume command; use ls, inspect, rm, export or import")
		},
		Subcommands: []cmdline.Command{{
			Name:     "ls",
			Aliases:  []string{"list"},
			Summary:  "list the claims, with their sizes and users",
			Operands: cmdline.Operands{Most: cmdline.None, Hint: "`podinit volume inspect CLAIM` shows one"},
			Define:   s.defineVolume("ls"),
		}, {
			Name:     "inspect",
			Summary:  "show a claim's path, size, owner and users",
			Operands: claims,
			Define:   s.defineVolume("inspect"),
		}, {
			Name:        "rm",
			Aliases:     []string{"remove"},
			Summary:     "delete claims, with all their files",
			Operands:    claims,
			Description: "A claim stays while a pod or workload uses it, or could be started again with it.",
			Define:      s.defineVolume("rm"),
		}, {
			Name:        "export",
			Summary:     "write a claim's files as a tar archive",
			Operands:    claimAndFile,
			Description: "The archive goes to stdout by default. A FILE that ends in .gz, .tgz or .zst is compressed.",
			Define:      s.defineVolume("export"),
		}, {
			Name:     "import",
			Summary:  "make a claim of a tar archive",
			Operands: claimAndFile,
			Description: `The archive comes from stdin by default, and may be compressed with gzip, zstd,
bzip2 or xz. The claim appears whole or not at all, and nothing may be using it.`,
			Define: s.defineVolume("import"),
		}},
	}
}

func (s *Session) defineVolume(verb string) func(*cmdline.Flags) cmdline.Action {
	return func(f *cmdline.Flags) cmdline.Action {
		r := &VolumeRequest{Verb: verb}
		switch verb {
		case "ls":
			f.Bool(&r.Quiet, "quiet q", "print only NAMESPACE/NAME of each")
		case "import":
			f.Bool(&r.Replace, "replace", "delete the files that the claim has, once the archive is unpacked")
		}
		s.declareOutputAndRoot(f)
		return func(call *cmdline.Call) error {
			r.Claims = call.Operands
			if verb == "export" || verb == "import" {
				r.Claims, r.Archive = call.Operands[:1], append(call.Operands, "-")[1]
				if len(call.Operands) > 2 || r.Archive == "" {
					return call.UsageError(errors.New("volume " + verb + " takes one claim and one file"))
				}
			}
			return s.volume(r)
		}
	}
}

func (s *Session) volume(r *VolumeRequest) error {
	if err := s.chooseRoot(); err != nil {
		return err
	}
	// A claim's files may belong to any of the user's subordinate ids.
	if err := s.Root().BecomeOwner(); err != nil {
		return err
	}
	if err := s.requireFull("managing claims"); err != nil {
		return err
	}
	return s.program.Commands.Volume(s, r)
}
