package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"podinit/cmd/internal/cmdline"
	"podinit/manifest"
)

// imageSource is the name of the manifest that `run --from` makes up.
const imageSource = "--from"

// An imageRun is what `run --from` asks for: a pod of one app, which no file describes.
type imageRun struct {
	app     imageApp
	volumes []manifest.Volume
	// from is the flag, and others are those that need it.
	from   *cmdline.Flag
	others []*cmdline.Flag
}

// imageApp is the part of a manifest.App that flags can set, and leaves the rest to its defaults.
type imageApp struct {
	Name            string                   `json:"name"`
	Image           string                   `json:"image"`
	Command         []string                 `json:"command,omitempty"`
	Args            []string                 `json:"args,omitempty"`
	WorkingDir      string                   `json:"workingDir,omitempty"`
	MakesWorkingDir bool                     `json:"createWorkingDir,omitempty"`
	VolumeMounts    []manifest.VolumeMount   `json:"volumeMounts,omitempty"`
	SecurityContext manifest.SecurityContext `json:"securityContext,omitzero"`
}

func (r *imageRun) declare(f *cmdline.Flags) {
	app := &r.app
	r.from = f.String(&app.Image, "from", "run one app of `IMAGE`, with no manifest; words after -- replace its CMD")
	r.others = []*cmdline.Flag{
		f.Repeated("volume v", "with --from, mount `[SOURCE:]PATH[:ro]`; "+
			"SOURCE is a claim, or a host's path that starts with / or .", r.addVolume),
		f.Func("entrypoint", "with --from, run `PROGRAM` in place of the image's ENTRYPOINT", func(text string) error {
			if text == "" {
				return errors.New("is empty; name a program")
			}
			app.Command = []string{manifest.Verbatim(text)}
			return nil
		}),
		f.Func("user u", "with --from, run as `USER[:GROUP]`", func(text string) error {
			app.SecurityContext.User, app.SecurityContext.Group, _ = strings.Cut(text, ":")
			return checkUser(text)
		}),
		f.Func("workdir w", "with --from, run in `DIR`", func(text string) error {
			if !path.IsAbs(text) {
				return fmt.Errorf("%q is not an absolute path", text)
			}
			app.WorkingDir, app.MakesWorkingDir = text, true
			return nil
		}),
	}
}

func (r *imageRun) isGiven() bool { return r.from != nil && r.from.Given != nil }

func checkUser(text string) error {
	if parts := strings.Split(text, ":"); len(parts) > 2 || slices.Contains(parts, "") {
		return fmt.Errorf("%q is not USER or USER:GROUP, each a name or a number", text)
	}
	return nil
}

// addVolume reads docker's -v. A path alone gets a directory that lasts as long as the pod.
func (r *imageRun) addVolume(text string) error {
	volume := manifest.Volume{Name: "volume-" + strconv.Itoa(len(r.volumes))}
	mount := manifest.VolumeMount{Name: volume.Name}
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "ro" || last == "rw") {
		mount.ReadOnly, parts = last == "ro", parts[:len(parts)-1]
	}
	mount.MountPath = parts[len(parts)-1]
	switch source := parts[0]; {
	case len(parts) > 2 || source == "" || !path.IsAbs(mount.MountPath):
		return fmt.Errorf("%q is not [SOURCE:]PATH[:ro], with an absolute PATH, as in data:/var/lib/app", text)
	case len(parts) == 1:
		volume.EmptyDir = &manifest.EmptyDir{Mode: new(manifest.FileMode(0o777))}
	case source[0] == '/' || source[0] == '.':
		volume.HostPath = hostPathOf(source)
	case manifest.IsDomainName(source):
		volume.PersistentVolumeClaim = &manifest.Claim{ClaimName: source}
	default:
		return fmt.Errorf("%q is not a claim's name of lower-case letters, digits, hyphens and dots; "+
			"write ./%s for a path", source, source)
	}
	// One volume for each source, as a pod may name a claim only once.
	isSame := func(other manifest.Volume) bool {
		return volume.Claim() != nil && other.Claim() != nil && *other.Claim() == *volume.Claim()
	}
	if i := slices.IndexFunc(r.volumes, isSame); i >= 0 {
		mount.Name = r.volumes[i].Name
	} else {
		r.volumes = append(r.volumes, volume)
	}
	r.app.VolumeMounts = append(r.app.VolumeMounts, mount)
	return nil
}

// hostPathOf has a directory made where there is nothing, as docker does.
func hostPathOf(name string) *manifest.HostPath {
	if _, err := os.Lstat(name); errors.Is(err, os.ErrNotExist) {
		return &manifest.HostPath{Path: name, Type: "DirectoryOrCreate"}
	}
	return &manifest.HostPath{Path: name}
}

// useImage turns `run --from` into the run of a manifest, which is kept as a piped one would be.
// Without --from, it only checks that the request has something else to run.
func (s *Session) useImage(r *RunRequest) (errs error) {
	image := &r.image
	if !image.isGiven() {
		for _, flag := range image.others {
			if flag.Given != nil {
				errs = errors.Join(errs, fmt.Errorf("--%s: needs --from; a manifest has a field for it", flag.Names[0]))
			}
		}
		return errs
	}
	operands, words := r.Manifest.Files, r.Command
	r.Manifest.Files, r.Command = []string{imageSource}, nil
	switch {
	case image.app.Image == "":
		return errors.New("--from: is empty; name an image, such as redis:7")
	case len(operands) > 0:
		return fmt.Errorf("--from takes no manifest; a command goes after --, as in `podinit run --from %s -- %s`",
			image.app.Image, operands[0])
	case s.carried.Manifests[imageSource] != nil:
		return nil
	}
	text, err := image.encode(words)
	s.carried.Manifests = map[string][]byte{imageSource: text}
	return err
}

// encode returns the manifest. Its name is the image's with a random end, so that any number can run at once.
func (r *imageRun) encode(words []string) ([]byte, error) {
	repository, _, _ := strings.Cut(filepath.Base(r.app.Image), "@")
	repository, _, _ = strings.Cut(repository, ":")
	r.app.Name = manifest.NameFromText(repository)
	for _, word := range words {
		if !utf8.ValidString(word) {
			return nil, fmt.Errorf("%q is not text, which the words of a command must be", word)
		}
		r.app.Args = append(r.app.Args, manifest.Verbatim(word))
	}
	return json.MarshalIndent(struct {
		Name    string            `json:"name"`
		Apps    []imageApp        `json:"apps"`
		Volumes []manifest.Volume `json:"volumes,omitempty"`
	}{manifest.WithSuffix(r.app.Name, "-"+manifest.NewUID()[:5]), []imageApp{r.app}, r.volumes}, "", "  ")
}
