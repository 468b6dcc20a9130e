// Package reference loads a Compose project with compose-go, the specification's reference loader, and finds the file
// and line of each value and each error, which that library does not keep. Only cmd/podinit-compose links it.
package reference

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v4"

	"podinit/internal/document"
	"podinit/manifest/compose/project"
)

// Load answers a request. It is not safe for concurrent use, since compose-go warns through a global logger.
func Load(request *project.Request) *project.Reply {
	var warnings logHook
	logrus.SetOutput(io.Discard)
	logrus.StandardLogger().ReplaceHooks(logrus.LevelHooks{logrus.WarnLevel: {&warnings}})
	dotenv.RegisterFormat("raw", parseRaw)

	reply, files := &project.Reply{}, &writtenFiles{}
	loaded, err := load(request, files)
	if err == nil {
		reply.Name, reply.Dir, reply.Inactive = loaded.Name, loaded.WorkingDir, loaded.DisabledServiceNames()
		slices.Sort(reply.Inactive)
		reply.Model, err = files.model(loaded)
	}
	switch {
	case errors.Is(err, errNoFile):
		reply.NoFile = true
	case err != nil:
		reply.Errors, reply.Written = files.explainError(err), files.documents
	}
	for _, message := range warnings {
		reply.Warnings = append(reply.Warnings, files.explainWarning(message)...)
	}
	return reply
}

var errNoFile = errors.New("no Compose file was found")

func load(request *project.Request, files *writtenFiles) (*types.Project, error) {
	options, err := settle(request)
	if err != nil {
		return nil, err
	}
	given := request.Files
	if len(given) == 0 {
		if given, err = readFiles(options.ConfigPaths); err != nil {
			return nil, err
		}
	}
	details := types.ConfigDetails{WorkingDir: given[0].Dir, Environment: options.Environment}
	for _, file := range given {
		if err := files.add(file); err != nil {
			return nil, err
		}
		name := filepath.Join(file.Dir, filepath.Base(file.Name))
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: name, Content: file.Text})
	}
	files.addReferenced(details.WorkingDir)
	if err := checkLineEnds(options.EnvFiles...); err != nil {
		return nil, err
	}
	loaded, err := loader.LoadWithContext(context.Background(), details, func(o *loader.Options) {
		name := cmp.Or(request.Name, options.Environment[consts.ComposeProjectName])
		// A name that is not explicit yields to the files' own.
		o.SetProjectName(cmp.Or(name, loader.NormalizeProjectName(filepath.Base(details.WorkingDir))), name != "")
		if request.Service != "" {
			o.SelectedServices = []string{request.Service}
		}
		o.Profiles = request.Profiles
		if len(o.Profiles) == 0 {
			o.Profiles = strings.Fields(strings.ReplaceAll(options.Environment[consts.ComposeProfiles], ",", " "))
		}
	})
	if err != nil {
		return nil, err
	}
	for name, service := range loaded.Services {
		for _, file := range service.EnvFiles {
			if err := checkLineEnds(file.Path); err != nil {
				return nil, err
			}
		}
		// Their variables are in its environment now.
		service.EnvFiles = nil
		loaded.Services[name] = service
	}
	return loaded, nil
}

// checkLineEnds refuses an env file whose lines end in a carriage return alone. compose-go would take it for one line.
func checkLineEnds(paths ...string) error {
	for _, path := range paths {
		file, _ := readFile(path)
		if text := bytes.TrimSpace(file.Text); bytes.Contains(text, []byte("\r")) && !bytes.Contains(text, []byte("\n")) {
			const problem = "its lines end in a carriage return alone; save it with Unix or Windows line ends"
			return document.Problems{problemAt(project.Location{File: file.Name}, problem)}
		}
	}
	return nil
}

// settle finds the variables and the files in Docker's order: a .env in the working directory may name the files, and
// the one beside the files is read next.
func settle(request *project.Request) (*cli.ProjectOptions, error) {
	readEnv := []cli.ProjectOptionsFn{cli.WithEnvFiles(request.EnvFiles...), cli.WithDotEnv}
	steps := []cli.ProjectOptionsFn{cli.WithOsEnv}
	if len(request.Files) > 0 {
		steps = append(steps, cli.WithWorkingDirectory(request.Files[0].Dir))
	} else {
		steps = append(append(steps, readEnv...), cli.WithConfigFileEnv, cli.WithDefaultConfigPath)
	}
	return cli.NewProjectOptions(nil, append(steps, readEnv...)...)
}

func readFiles(paths []string) (files []project.File, err error) {
	if len(paths) == 0 {
		return nil, errNoFile
	}
	for _, path := range paths {
		file, err := readFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// readFile reads the file at an absolute path.
func readFile(path string) (project.File, error) {
	const mostBytes = 4 << 20
	info, err := os.Stat(path)
	if err != nil {
		return project.File{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > mostBytes {
		return project.File{}, fmt.Errorf("%s is not a regular file of at most %d MiB", shortName(path), mostBytes>>20)
	}
	text, err := os.ReadFile(path)
	return project.File{Name: shortName(path), Dir: filepath.Dir(path), Text: text}, err
}

// shortName gives a path from the working directory, if it lies below that.
func shortName(path string) string {
	dir, _ := os.Getwd()
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// model returns the loaded project, with the place of each value.
func (w *writtenFiles) model(loaded *types.Project) (*project.Value, error) {
	for name, secret := range loaded.Secrets {
		loaded.Secrets[name] = types.SecretConfig(withContent(types.FileObjectConfig(secret), loaded.Environment))
	}
	for name, config := range loaded.Configs {
		loaded.Configs[name] = types.ConfigObjConfig(withContent(types.FileObjectConfig(config), loaded.Environment))
	}
	text, err := loaded.MarshalYAML(types.WithSecretContent)
	if err != nil {
		return nil, err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	model := (&converter{}).value(root.Content[0], "")
	w.locate(model, w.latestFirst(), w.documents[0].At)
	return model, nil
}

// withContent puts the value of a secret's or a config's variable in place of its name, if it is set. The content
// that the loader has found may be from the variables of an included project.
func withContent(file types.FileObjectConfig, variables types.Mapping) types.FileObjectConfig {
	if value, isSet := variables[file.Environment]; isSet || file.Content != "" {
		file.Environment, file.Content = "", cmp.Or(file.Content, value)
	}
	return file
}

// parseRaw reads an env_file of `format: raw`, in which a value is all that follows the equals sign.
func parseRaw(r io.Reader, name string, into map[string]string, lookup func(string) (string, bool)) error {
	lines := bufio.NewScanner(r)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimLeft(strings.TrimPrefix(lines.Text(), "\uFEFF"), " \t")
		key, value, isSet := strings.Cut(line, "=")
		switch {
		case line == "" || line[0] == '#':
			continue
		case key == "" || strings.ContainsAny(key, " \t"):
			return fmt.Errorf("failed to read %s: line %d: a variable's name is one word", name, number)
		case !isSet:
			value, isSet = lookup(key)
		}
		if isSet {
			into[key] = value
		}
	}
	return lines.Err()
}

// A logHook collects compose-go's warnings.
type logHook []string

func (*logHook) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (h *logHook) Fire(entry *logrus.Entry) error {
	if !slices.Contains(*h, entry.Message) {
		*h = append(*h, entry.Message)
	}
	return nil
}

func problemAt(at project.Location, message string) document.Problem {
	return document.Problem{
		File:    at.File,
		Line:    max(at.Line, 1),
		Column:  max(at.Column, 1),
		Field:   document.Displayable(at.Path),
		Message: document.Displayable(message),
	}
}
