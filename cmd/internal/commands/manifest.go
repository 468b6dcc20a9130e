package commands

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/stage0"
	"podinit/stage0/config"
)

// A ManifestRequest names manifests, and says how to change their pod as it is read.
type ManifestRequest struct {
	// Files are the operands: files, the directories of bundles, or "-" for stdin.
	Files []string
	// Options has what the flags say outright. Session.ManifestOptions adds the rest.
	Options manifest.Options
	// EnvFiles are the values of --env-file.
	EnvFiles []string
	// Network is the value of --net, or its default.
	Network      string
	NetworkGiven bool
	// Recursive reads the folders inside a folder too. Build makes a Compose project's images anew.
	Recursive, Build bool
}

const needsManifest = "a manifest, or - for stdin"

// declare declares the flags that change a manifest.
func (r *ManifestRequest) declare(f *cmdline.Flags, defaultNetwork string) {
	r.declareChoice(f)
	r.declareOverrides(f, defaultNetwork)
}

// declareChoice declares the flags that say which pod or workload is meant.
func (r *ManifestRequest) declareChoice(f *cmdline.Flags) {
	opts := &r.Options
	f.Bool(new(bool), "f", "has no effect, so that -f FILE works as it does with kubectl")
	f.Func("name", "call the pod `NAME`", func(text string) error {
		if !manifest.IsName(text) {
			return fmt.Errorf("%q is not a name; use up to 63 lower-case letters, digits and inner hyphens", text)
		}
		opts.Name = text
		return nil
	})
	f.String(&opts.Workload, "workload", "of several Kubernetes workloads, take `KIND/NAME`")
}

func (r *ManifestRequest) declareOverrides(f *cmdline.Flags, defaultNetwork string) {
	opts := &r.Options
	r.Network = defaultNetwork
	f.Bool(&opts.Lenient, "lenient",
		"only warn of unknown and unsupported Kubernetes, appc and OCI fields, unless they isolate")
	r.declareVariables(f)
	f.Func("net network", "`NETWORK`: "+config.NetworkChoices, func(text string) error {
		r.Network, r.NetworkGiven = text, true
		return nil
	}).Default = defaultNetwork
	f.Func("exit-policy", "`POLICY`: untilAll, onAny or onAnyFailure", func(text string) (err error) {
		opts.ExitPolicy, err = manifest.ParseExitPolicy(text)
		return err
	})
	f.Func("max-restarts", "allow `N` restarts of all apps together", func(text string) error {
		count, err := parseCount(text)
		opts.MaxRestarts = &count
		return err
	})
	f.Func("max-backoff", "never wait more than `DURATION` to restart", func(text string) (err error) {
		opts.MaxBackoff, err = parseSeconds(text)
		return err
	})
	f.Func("grace", "give a stop `DURATION` before SIGKILL", func(text string) (err error) {
		opts.Grace, err = parseSeconds(text)
		return err
	})
	f.Func("timeout", "stop the pod after `DURATION`, with exit code 124", func(text string) (err error) {
		if opts.Timeout, err = parseSeconds(text); err == nil && *opts.Timeout == 0 {
			return errors.New("must be more than 0; leave it out for no deadline")
		}
		return err
	})
	f.Bool(&opts.Hold, "hold", "keep a failed pod up until it is told to stop")
}

// ManifestOptions completes a request's options with what depends on the host: the machine, and the network.
func (s *Session) ManifestOptions(r *ManifestRequest) (manifest.Options, error) {
	opts := r.Options
	opts.Namespace = s.Namespace
	opts.Machine = stage0.ThisMachine()
	network, err := stage0.ChooseNetwork(r.Network)
	var operator config.Config
	if network.Name == "" {
		// A command that needs more of the file reports what is wrong with it.
		operator, _ = s.Operator()
	}
	opts.HostNetwork = network.HostNetwork(operator.Network.Name)
	err = errors.Join(err, s.completeVariables(r, &opts))
	return opts, err
}

// Compiled is a pod, and what it was compiled from.
type Compiled struct {
	// Pod is a sample if the manifest is a workload's.
	Pod     *manifest.Pod
	Sources []manifest.Source
	Options manifest.Options
}

// Compile reads the pod or workload of a request, and prints its warnings.
func (s *Session) Compile(r *ManifestRequest) (*Compiled, error) { return s.compile(r, s.WarnOf) }

// compile also gives warn the warnings that come later, from the pod's images.
func (s *Session) compile(r *ManifestRequest, warn func(manifest.Problem)) (*Compiled, error) {
	sources, err := s.ReadSources(r.Files)
	if err != nil {
		return nil, err
	}
	opts, err := s.ManifestOptions(r)
	if err != nil {
		return nil, err
	}
	opts.Workloads, opts.Warn = true, warn
	pod, warnings, err := loader.Load(sources, opts, s.program.Readers)
	problems, isRefused := errors.AsType[manifest.Problems](err)
	if isRefused && (opts.Workload == "" && loader.IsApplication(sources) || loader.IsCompose(sources[0])) {
		return nil, applicationError{problems}
	}
	for _, warning := range warnings {
		warn(warning)
	}
	return &Compiled{pod, sources, opts}, err
}

// WarnOf prints a manifest's warning, which begins with its place and not with podinit's name.
func (s *Session) WarnOf(warning manifest.Problem) {
	text := manifest.Problems{warning}.Error()
	if s.reporting.Format == report.Text {
		text = "warning: " + text
	}
	s.Report.Print(report.Warning, text)
}

// ReadSources reads the manifests that operands name.
func (s *Session) ReadSources(names []string) (sources []manifest.Source, err error) {
	sources = make([]manifest.Source, len(names))
	for i, name := range names {
		if sources[i], err = s.readSource(name); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// readSource reads a file, the config.json of a bundle's directory, or for "-" stdin.
func (s *Session) readSource(name string) (source manifest.Source, err error) {
	if name == "-" {
		return s.readPipe(name, "stdin", s.Stdin)
	}
	// A second open of a FIFO would wait for another writer.
	if _, isRead := s.carried.Manifests[name]; isRead {
		return s.readPipe(name, name, nil)
	}
	if name, err = manifestFile(name); err != nil {
		return source, err
	}
	file, err := os.Open(name)
	if err != nil {
		return source, unreadable(name, err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return s.readPipe(name, name, file)
	}
	source.File = name
	if source.Dir, err = filepath.Abs(filepath.Dir(name)); err != nil {
		return source, err
	}
	source.Text, err = manifest.Read(file)
	return source, unreadable(name, err)
}

// readPipe reads a manifest that can be read only once, and keeps it. Its paths start at the working directory.
func (s *Session) readPipe(name, shownAs string, pipe io.Reader) (source manifest.Source, err error) {
	text, isRead := s.carried.Manifests[name]
	if !isRead {
		if text, err = manifest.Read(pipe); err != nil {
			return source, unreadable(name, err)
		}
		if s.carried.Manifests == nil {
			s.carried.Manifests = map[string][]byte{}
		}
		s.carried.Manifests[name] = text
	}
	dir, err := filepath.Abs(".")
	return manifest.Source{File: shownAs, Dir: dir, Text: text}, err
}

// manifestFile returns the config.json of a directory, and any other name as it is.
func manifestFile(name string) (string, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		file := filepath.Join(name, "config.json")
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			return "", folderError{name}
		}
		return file, nil
	}
	return name, nil
}

func unreadable(name string, err error) error {
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		return fmt.Errorf("cannot read the manifest %s: %w", name, pathErr.Err)
	}
	return err
}
