package fullcommands

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/internal/atomicfile"
	"podinit/internal/filetree"
	"podinit/internal/filetree/tarfile"
	"podinit/stage0/pods"
)

// This file has `volume export` and `volume import`.

// claimTransfer is what they print with -o json.
type claimTransfer struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	transferred
}

func exportClaim(s *commands.Session, claim pods.StoredClaim, archive string) error {
	for _, user := range claim.UsersAmong(claimUsers(s)) {
		if user.Writes && !user.Stopped {
			s.Report.Warnf("%s may write to the claim meanwhile; for a backup of one moment, stop it first",
				user.QualifiedHolder())
		}
	}
	t := beginTransfer(s, "exported")
	err := writeTo(s, archive, func(out io.Writer) error { return writeClaim(out, claim, filepath.Ext(archive), t) })
	counts := t.end()
	if err != nil {
		return fmt.Errorf("export %s: %w", claim, plainError(err))
	}
	return s.Write(claimTransfer{claim.Name, claim.Namespace, counts}, "")
}

// writeTo has write fill stdout, a pipe or a device, or else a file that appears only once it is whole.
func writeTo(s *commands.Session, name string, write func(io.Writer) error) error {
	if name == "-" {
		if err := checkArchiveOutput(s); err != nil {
			return err
		}
		return write(s.Stdout)
	}
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	draft, err := atomicfile.Create(name, 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := write(draft); err != nil {
		return err
	}
	return draft.Commit(atomicfile.Synced)
}

// writeClaim writes the archive, compressed as a file's extension promises.
func writeClaim(to io.Writer, claim pods.StoredClaim, extension string, t *transfer) error {
	root, closeRoot, err := openRoot(claim.Path())
	if err != nil {
		return err
	}
	defer closeRoot()
	buffered := bufio.NewWriterSize(to, 256<<10)
	var out io.Writer = buffered
	finish := func() error { return nil }
	switch extension {
	case ".gz", ".tgz":
		compressor := gzip.NewWriter(buffered)
		out, finish = compressor, compressor.Close
	case ".zst":
		// Only an option can be refused.
		compressor, _ := zstd.NewWriter(buffered)
		out, finish = compressor, compressor.Close
	case ".xz", ".bz2", ".zip":
		return fmt.Errorf("podinit cannot write %s; name a .tar, .tar.gz or .tar.zst file", extension)
	}
	archive := tarfile.NewWriter(out, ".", t.warn)
	if err := (filetree.Reader{Root: root, Exact: true}).Read(".", t.counting(archive)); err != nil {
		return err
	}
	return cmp.Or(archive.Close(), finish(), buffered.Flush())
}

func importClaim(s *commands.Session, claim pods.StoredClaim, r *commands.VolumeRequest) error {
	check := func() error { return checkImport(claim, r.Replace) }
	if err := check(); err != nil {
		return err
	}
	archive := s.Stdin
	if r.Archive != "-" {
		file, err := os.Open(r.Archive)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		archive = file
	} else if err := checkArchiveInput(s); err != nil {
		return err
	}
	draft, err := claim.NewDraft()
	if err != nil {
		return err
	}
	t := beginTransfer(s, "imported")
	if err = unpack(archive, draft.Path(), t); err == nil {
		err = draft.Commit(check)
	}
	counts := t.end()
	if err := errors.Join(plainError(err), draft.Close()); err != nil {
		return fmt.Errorf("import %s: %w", claim, err)
	}
	return s.Write(claimTransfer{claim.Name, claim.Namespace, counts}, claim.String()+"\n")
}

// checkImport refuses a claim that is in use, or whose files would be lost unasked.
func checkImport(claim pods.StoredClaim, replace bool) error {
	workloads, err := controller.ClaimUsers(claim.Root)
	if err != nil {
		return err
	}
	if err := claim.CheckUnused(workloads, true); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(claim.Path()); len(entries) > 0 && !replace {
		return fmt.Errorf("claim %s has files; --replace deletes them, and another name keeps them", claim)
	}
	return nil
}

// unpack follows no link. The top is open to all, as a new claim is, unless the archive says otherwise.
func unpack(archive io.Reader, dir string, t *transfer) error {
	root, closeRoot, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer closeRoot()
	writer := &filetree.Writer{Root: root, Path: "/", KeepOwners: true, Exact: true, Warn: t.warn}
	return errors.Join(readArchive(archive, 0o777, t.counting(writer)), writer.Close())
}
