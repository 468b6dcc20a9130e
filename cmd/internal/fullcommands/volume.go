package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// Volume carries out a `volume` command.
func (Commands) Volume(s *commands.Session, r *commands.VolumeRequest) error {
	all, err := pods.ListClaims(s.Root().Path)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; these claims are another user's, so use sudo", err)
	}
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(c pods.StoredClaim) bool { return !s.InNamespace(c.Namespace) })
	if r.Verb == "ls" {
		return listClaims(s, all, r.Quiet)
	}
	// All are found first, so that nothing is done to one if another is mistyped.
	named := make([]pods.StoredClaim, len(r.Claims))
	for i, word := range r.Claims {
		var findErr error
		named[i], findErr = findClaim(s, all, word, r.Verb == "import")
		err = errors.Join(err, findErr)
	}
	switch {
	case err != nil:
		return err
	case r.Verb == "inspect":
		return writeYAML(s, describeClaims(s, named))
	case r.Verb == "rm":
		return removeClaims(s, named)
	case r.Verb == "export":
		return exportClaim(s, named[0], r.Archive)
	default:
		return importClaim(s, named[0], r)
	}
}

// findClaim reads NAME or NAMESPACE/NAME. With mayBeNew, a name that no claim has is of the namespace of -n, or the default.
func findClaim(s *commands.Session, all []pods.StoredClaim, word string, mayBeNew bool) (pods.StoredClaim, error) {
	wanted := pods.StoredClaim{Root: s.Root().Path, Namespace: s.Namespace, Name: word}
	if namespace, name, isQualified := strings.Cut(word, "/"); isQualified {
		if !manifest.IsName(namespace) {
			return wanted, fmt.Errorf("%q is not NAME or NAMESPACE/NAME", word)
		}
		if !s.InNamespace(namespace) {
			return wanted, fmt.Errorf("%s is not in %s, which --namespace names", word, s.Namespace)
		}
		wanted.Namespace, wanted.Name = namespace, name
	}
	var known, namespaces []string
	for _, claim := range all {
		// A suggestion is spelled as the word is.
		if strings.Contains(word, "/") {
			known = append(known, claim.String())
		} else if !slices.Contains(known, claim.Name) {
			known = append(known, claim.Name)
		}
		if claim.Name == wanted.Name && (wanted.Namespace == "" || claim.Namespace == wanted.Namespace) {
			namespaces = append(namespaces, claim.Namespace)
		}
	}
	switch {
	case len(namespaces) == 1:
		wanted.Namespace = namespaces[0]
		return wanted, nil
	case len(namespaces) > 1:
		return wanted, fmt.Errorf("claim %s is in several namespaces: %s; choose one with -n, or write %s/%[1]s",
			word, strings.Join(namespaces, ", "), namespaces[0])
	case mayBeNew && manifest.IsDomainName(wanted.Name):
		wanted.Namespace = cmp.Or(wanted.Namespace, manifest.DefaultNamespace)
		return wanted, nil
	case mayBeNew:
		return wanted, fmt.Errorf("%q is not a claim's name; use lower-case letters, digits, and inner hyphens and dots", word)
	case len(known) == 0:
		return wanted, fmt.Errorf("there is no claim named %q, nor any other", word)
	default:
		return wanted, view.Unknown("claim", word, known)
	}
}

// A claimReport is what `volume` tells of a claim.
type claimReport struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Path      string `json:"path"`
	// Size is the room that it takes on the disk, in bytes.
	Size  int64 `json:"size"`
	Files int64 `json:"files"`
	// UID and GID are those of its top, as a pod sees them.
	UID   uint32      `json:"uid"`
	GID   uint32      `json:"gid"`
	Users []claimUser `json:"users"`
}

type claimUser struct {
	// Name is as in "deployment/db" or "pod/db".
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Writes  bool   `json:"writes"`
}

// claimUsers lists those of pods and workloads, and warns of any that it cannot read.
func claimUsers(s *commands.Session) []pods.ClaimUser {
	ofPods, podsErr := pods.ClaimUsers(s.Root().Path)
	ofWorkloads, workloadsErr := controller.ClaimUsers(s.Root().Path)
	if err := errors.Join(podsErr, workloadsErr); err != nil {
		s.Report.Warn(err)
	}
	return append(ofPods, ofWorkloads...)
}

func describeClaims(s *commands.Session, claims []pods.StoredClaim) []claimReport {
	users := claimUsers(s)
	progress := beginTransfer(s, "counted")
	defer progress.end()
	reports := []claimReport{}
	for _, claim := range claims {
		r := claimReport{Name: claim.Name, Namespace: claim.Namespace, Users: []claimUser{}}
		r.Path, _ = filepath.Abs(claim.Path())
		r.measure(progress)
		for _, user := range claim.UsersAmong(users) {
			r.Users = append(r.Users, claimUser{Name: user.Holder, Running: !user.Stopped, Writes: user.Writes})
		}
		reports = append(reports, r)
	}
	return reports
}

// measure counts a file with several names once, and passes over what is deleted meanwhile.
func (r *claimReport) measure(progress *transfer) {
	counted := map[uint64]bool{}
	// The slash follows a claim that an operator has made a link to another disk.
	top := r.Path + "/"
	_ = filepath.WalkDir(top, func(name string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(name, &stat) != nil || counted[stat.Ino] {
			return nil
		}
		if name == top {
			r.UID, r.GID = stat.Uid, stat.Gid
		}
		if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
			r.Files++
			progress.files.Add(1)
			if stat.Nlink > 1 {
				counted[stat.Ino] = true
			}
		}
		const blockBytes = 512
		r.Size += stat.Blocks * blockBytes
		progress.bytes.Add(stat.Blocks * blockBytes)
		return nil
	})
}

func listClaims(s *commands.Session, claims []pods.StoredClaim, onlyNames bool) error {
	var text strings.Builder
	if onlyNames {
		names := []string{}
		for _, claim := range claims {
			names = append(names, claim.String())
			text.WriteString(claim.String() + "\n")
		}
		return s.Write(names, text.String())
	}
	reports := describeClaims(s, claims)
	table := view.NewNamespacedTable(&text, "CLAIM", "SIZE", "USED BY")
	for _, r := range reports {
		var users []string
		for _, user := range r.Users {
			if !user.Running {
				user.Name += " (stopped)"
			}
			users = append(users, user.Name)
		}
		table.Row(r.Namespace, r.Name, view.Bytes(r.Size), cmp.Or(strings.Join(users, ", "), "-"))
	}
	_ = table.Flush()
	return s.Write(reports, text.String())
}

// removeClaims removes none if any is in use.
func removeClaims(s *commands.Session, claims []pods.StoredClaim) error {
	workloads, err := controller.ClaimUsers(s.Root().Path)
	for _, claim := range claims {
		err = errors.Join(err, claim.CheckUnused(workloads, false))
	}
	if err != nil {
		return err
	}
	result := struct {
		Removed []string `json:"removed"`
	}{[]string{}}
	var text strings.Builder
	for _, claim := range claims {
		if slices.Contains(result.Removed, claim.String()) {
			continue
		}
		slow := time.AfterFunc(2*time.Second, func() { s.Report.Infof("deleting the files of %s", claim) })
		removeErr := claim.Remove(workloads)
		slow.Stop()
		if err = errors.Join(err, removeErr); removeErr == nil {
			result.Removed = append(result.Removed, claim.String())
			text.WriteString(claim.String() + "\n")
		}
	}
	return errors.Join(err, s.Write(result, text.String()))
}
