package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

func (s *service) readMounts() {
	for _, at := range s.at.Field("volumes").Items() {
		switch kind := at.Field("type"); kind.Text() {
		case "volume":
			s.mountVolume(at)
		case "bind":
			s.mountBind(at, at.Field("source"), at.Field("source").Text())
		case "tmpfs":
			options := at.Field("tmpfs")
			mode := cmp.Or(integer(options.Field("mode")), 0o1777)
			s.mountTmpfs(at, at.Field("target").Text(),
				"size="+options.Field("size").Text()+",mode="+strconv.FormatInt(int64(mode), 8))
		default:
			s.Refuse(kind, "a mount is a volume, a bind or a tmpfs", false)
		}
	}
	for _, at := range s.at.Field("tmpfs").Items() {
		target, options, _ := strings.Cut(at.Text(), ":")
		s.mountTmpfs(at, target, options)
	}
	if size := s.at.Field("shm_size"); integer(size) > 0 && s.at.Field("ipc").Text() != "host" && !s.mounts("/dev/shm") {
		s.mountTmpfs(size, "/dev/shm", "size="+size.Text())
	}
	s.readGrants("secrets", "/run/secrets")
	s.readGrants("configs", "/")
}

func (s *service) mounts(target string) bool {
	list := s.app.Lookup("volumeMounts")
	return list != nil && slices.ContainsFunc(list.Value.Items, func(m *document.Node) bool {
		return m.Lookup("mountPath").Value.Text == target
	})
}

// mount adds a volume, and its mount at the target. It returns the volume's source, which is a map of that kind, and
// the mount.
func (s *service) mount(
	at document.Place, target, kind string, extra manifest.ContainerVolume,
) (source, mount *document.Node) {
	volumes := s.pod.Child("volumes", document.List, at)
	// Docker takes a relative target to start at the root.
	target = path.Join("/", target)
	name := manifest.WithSuffix(manifest.NameFromText(path.Base(target)), "-"+strconv.Itoa(len(volumes.Items)+1))
	volume := at.Made(document.Map, "").With("name", document.String, name)
	volumes.Push(volume)
	mount = at.Made(document.Map, "").With("name", document.String, name).With("mountPath", document.String, target)
	mount.Carry("readOnly", at.Field("read_only"))
	s.app.Child("volumeMounts", document.List, at).Push(mount)
	if extra != (manifest.ContainerVolume{}) {
		s.template.Container.Volumes[name] = extra
	}
	return volume.Child(kind, document.Map, at), mount
}

// claimOf returns the name of a named volume's claim.
func (r *reader) claimOf(key string) string {
	at := r.root.Field("volumes").Field(key)
	// Compose puts the project's name before a volume's, which the namespace does here.
	name := at.Field("name").Text()
	if name == "" || name == r.name+"_"+key {
		name = key
	}
	claim := name
	if !manifest.IsDomainName(claim) {
		claim = manifest.NameFromText(name)
	}
	if other, taken := r.claims[claim]; taken && other != name {
		r.Errorf(at, "podinit would keep both this volume and %q in the claim %s; rename one", other, claim)
	}
	r.claims[claim] = name
	return claim
}

func (s *service) mountVolume(at document.Place) {
	key := at.Field("source").Text()
	// The loader takes `d:/data` for an anonymous volume at a path of Windows, and /data would then not be kept.
	if target := at.Field("target").Text(); key == "" && strings.Index(target, ":") == 1 {
		s.Errorf(at, "%s is read as a Windows drive; give the volume a name of two or more letters", target[:2])
		return
	}
	declared := s.root.Field("volumes").Field(key)
	if options := declared.Field("driver_opts"); len(entries(options)) > 0 {
		flags := strings.Split(options.Field("o").Text(), ",")
		if !slices.Contains(flags, "bind") && !slices.Contains(flags, "rbind") {
			// To ignore it would put the data somewhere else.
			s.Errorf(options, "is not supported, but for `o: bind` with a `device`; "+
				"mount the storage on the host, and bind it")
			return
		}
		device := options.Field("device")
		source, mount := s.mount(at, at.Field("target").Text(), "hostPath", manifest.ContainerVolume{})
		setText(source, "path", device, s.fromProject(device.Text()))
		setText(source, "type", device, "Directory")
		mount.Carry("subPath", at.Field("volume").Field("subpath"))
		return
	}
	extra := manifest.ContainerVolume{
		Anonymous: key == "",
		External:  isTrue(declared.Field("external")),
		NoCopy:    isTrue(at.Field("volume").Field("nocopy")),
	}
	claim := "anonymous"
	if key != "" {
		claim = s.claimOf(key)
	}
	if extra.External {
		s.result.External = append(s.result.External, ExternalVolume{Claim: claim, At: declared})
	}
	source, mount := s.mount(at, at.Field("target").Text(), "persistentVolumeClaim", extra)
	source.With("claimName", document.String, claim).With("accessMode", document.String, string(manifest.ReadWriteMany))
	mount.Carry("subPath", at.Field("volume").Field("subpath"))
}

func (r *reader) fromProject(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

func (s *service) mountBind(at, sourceAt document.Place, name string) {
	if filepath.Base(name) == "docker.sock" {
		s.Reject(sourceAt, "mounts Docker's socket, but podinit has no daemon and no Docker API, so a program that "+
			"lists or controls containers through it cannot see these; give it a static configuration with the "+
			"services' names, and remove the mount", false)
		return
	}
	options, target := at.Field("bind"), at.Field("target").Text()
	source, _ := s.mount(at, target, "hostPath", manifest.ContainerVolume{})
	setText(source, "path", sourceAt, name)
	if options.Field("recursive").Text() == "disabled" {
		source.With("recursive", document.Bool, "false")
	}
	if !options.Written() || isFalse(options.Field("create_host_path")) {
		return
	}
	// The type must be the same before the directory is made and after, or the next `up` would see a change.
	info, err := os.Stat(name)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && looksLikeFile(name) && !s.opts.SkipFiles:
		s.Unreadablef(sourceAt, "%q does not exist, and Docker would mount an empty directory in its place; "+
			"make the file, or the directory if that is meant", name)
	case missing && looksLikeFile(name):
	case missing || err == nil && info.IsDir():
		setText(source, "type", sourceAt, string(manifest.DirectoryOrCreate))
	}
}

func looksLikeFile(name string) bool {
	const endings = ".cfg .cnf .conf .crt .env .ini .js .json .key .pem .properties .py .sh .sql .toml .txt .xml " +
		".yaml .yml"
	return slices.Contains(strings.Fields(endings), filepath.Ext(name))
}

// mountTmpfs takes options as mount(8) does.
func (s *service) mountTmpfs(at document.Place, target, options string) {
	values, extra := map[string]string{"mode": "1777"}, manifest.ContainerVolume{NoExec: true}
	readOnly := false
	for option := range strings.SplitSeq(options, ",") {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "size", "mode", "uid", "gid":
			values[name] = value
		case "exec", "noexec":
			extra.NoExec = name == "noexec"
		case "ro", "rw":
			readOnly = name == "ro"
		case "", "nosuid", "nodev", "noatime", "relatime", "defaults":
		default:
			s.Refuse(at, "a tmpfs takes size, mode, uid, gid, exec and ro, and not "+name, false)
		}
	}
	source, mount := s.mount(at, target, "emptyDir", extra)
	source.With("medium", document.String, string(manifest.Memory)).With("mode", document.String, values["mode"])
	if size := strings.ToUpper(values["size"]); size != "" && size != "0" {
		// To mount(8), 64m is 64Mi.
		size = strings.NewReplacer("K", "Ki", "M", "Mi", "G", "Gi", "T", "Ti").Replace(strings.TrimSuffix(size, "B"))
		source.With("sizeLimit", document.String, size)
	}
	for _, name := range []string{"uid", "gid"} {
		if values[name] != "" {
			source.With(name, document.Number, strconv.FormatInt(int64(s.id(at, values[name])), 10))
		}
	}
	if readOnly {
		mount.With("readOnly", document.Bool, "true")
	}
}

func (s *service) id(at document.Place, text string) manifest.ID {
	id, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 31)
	if err != nil {
		s.Errorf(at, "%q is not a user's or a group's number", text)
	}
	return manifest.ID(id)
}

// readGrants mounts the service's secrets or configs. A relative target starts at dir.
func (s *service) readGrants(kind, dir string) {
	for _, at := range s.at.Field(kind).Items() {
		key := at.Field("source").Text()
		declared, target := s.root.Field(kind).Field(key), cmp.Or(at.Field("target").Text(), key)
		if !path.IsAbs(target) {
			target = path.Join(dir, target)
		}
		if file := declared.Field("file"); file.Written() {
			if owner := at.FirstOf("uid", "gid", "mode"); owner.Written() {
				s.Warnf(owner, "is ignored, as under Docker: the host's file is mounted with its own owner and mode")
			}
			source, mount := s.mount(at, target, "hostPath", manifest.ContainerVolume{})
			source.Carry("path", file)
			mount.With("readOnly", document.Bool, "true")
			continue
		}
		// The loader has put the value of a variable that is set in its place.
		if variable := declared.Field("environment"); variable.Written() && !s.opts.SkipFiles {
			s.Errorf(variable, "the variable %s is not set; set it in the environment, in .env or with --env-file",
				variable.Text())
		}
		uid, gid := at.Field("uid"), at.Field("gid")
		owner := manifest.ContainerVolume{UID: s.id(uid, uid.Text()), GID: s.id(gid, gid.Text())}
		source, mount := s.mount(at, target, "files", owner)
		mount.With("subPath", document.String, "content")
		source.Child("items", document.List, at).Push(at.Made(document.Map, "").
			With("path", document.String, "content").
			With("content", document.String, declared.Field("content").Text()).
			With("mode", document.String, cmp.Or(at.Field("mode").Text(), "0444")).
			With("secret", document.Bool, strconv.FormatBool(kind == "secrets")))
	}
}
