package registry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"

	"podinit/image"
	"podinit/internal/rootless"
)

// This file finds the login for a repository where Docker and podman keep theirs. Docker's library reads each file
// and runs the helpers. Its own search will not do: it takes any key that starts with the host, in map order, and so
// sends one team's password for another's repository.

// legacyLoginFile is Docker's oldest format, which holds only the value of "auths".
const legacyLoginFile = ".dockercfg"

// A login is what a repository is asked with. It is the zero value if the user has none.
type login struct {
	authn.AuthConfig
	// source names the file, variable or helper that it came from.
	source string
}

func (l login) authenticator() authn.Authenticator {
	if l.source == "" {
		return authn.Anonymous
	}
	return authn.FromConfig(l.AuthConfig)
}

// loginFiles lists the files to search: those that the environment names, and then those of containers-auth.json(5).
func loginFiles() []string {
	uid := strconv.Itoa(rootless.UID())
	home := os.Getenv("HOME")
	if home == "" {
		// systemd gives a service of root's no HOME.
		if account, err := user.LookupId(uid); err == nil {
			home = account.HomeDir
		}
	}
	under := func(dir, name string) string {
		if dir == "" {
			return ""
		}
		return path.Join(dir, name)
	}
	podmans := cmp.Or(under(os.Getenv("XDG_RUNTIME_DIR"), "containers"), "/run/containers/"+uid) + "/auth.json"
	dockers := under(home, ".docker/config.json")
	namedPodmans := os.Getenv("REGISTRY_AUTH_FILE")
	namedDockers := under(os.Getenv("DOCKER_CONFIG"), "config.json")
	if namedPodmans != "" {
		podmans = ""
	}
	if namedDockers != "" {
		dockers = ""
	}
	lasting := under(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(home, ".config")), "containers/auth.json")
	files := []string{namedPodmans, namedDockers, podmans, lasting, dockers, under(home, legacyLoginFile)}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// findLogin returns the first login for a repository of a host, whose name is canonical.
func findLogin(ctx context.Context, host, repository string) (login, error) {
	const variable = configfile.DockerEnvConfigKey
	found, err := searchLogins(ctx, variable, []byte(os.Getenv(variable)), host, repository)
	for _, file := range loginFiles() {
		if err != nil || found.source != "" {
			break
		}
		// The environment may name another user's directories, as it does after su.
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		var text []byte
		if text, err = readSmallFile(file); err == nil {
			found, err = searchLogins(ctx, file, text, host, repository)
		}
	}
	return found, err
}

// searchLogins looks in the text of one file. A helper for the host has the last word. Otherwise the longest
// namespace wins, then Docker's store for all hosts, and then the host's own entry.
func searchLogins(ctx context.Context, source string, text []byte, host, repository string) (login, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return login{}, nil
	}
	if path.Base(source) == legacyLoginFile {
		text = fmt.Appendf(nil, `{"auths":%s}`, text)
	}
	file := configfile.New(source)
	if err := file.LoadFromReader(bytes.NewReader(text)); err != nil {
		return login{}, fmt.Errorf("%s: %w", source, err)
	}
	store := file.CredentialsStore
	for _, key := range keysFor(host, file.CredentialHelpers) {
		if helper := file.CredentialHelpers[key]; helper != "" {
			return askHelper(ctx, helper, key)
		}
		// An empty name exempts the host from the store.
		store = ""
	}
	for scope := host + "/" + repository; scope != "."; scope = path.Dir(scope) {
		if scope == host && store != "" {
			if found, err := askHelper(ctx, store, dockersKey(host)); err != nil || found.source != "" {
				return found, err
			}
		}
		for _, key := range keysFor(scope, file.AuthConfigs) {
			if found := loginOf(file.AuthConfigs[key], source); found.source != "" {
				return found, nil
			}
		}
	}
	return login{}, nil
}

// keysFor returns the keys that stand for a host or a namespace, the exact spelling first.
func keysFor[V any](scope string, entries map[string]V) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		switch {
		case key == scope:
			keys = slices.Insert(keys, 0, key)
		case scopeOf(key) == scope:
			keys = append(keys, key)
		}
	}
	return keys
}

// scopeOf returns the host or namespace that a key stands for. Docker once stored the API's URL, whose path is no
// namespace.
func scopeOf(key string) string {
	_, address, isURL := strings.Cut(key, "://")
	host, namespace, _ := strings.Cut(cmp.Or(address, key), "/")
	if isURL || namespace == "v1/" || namespace == "v2/" {
		namespace = ""
	}
	return path.Join(image.CanonicalHost(host), namespace)
}

// dockersKey is the name under which `docker login` gives a host's login to a helper.
func dockersKey(host string) string {
	if host == image.DockerHub {
		return authn.DefaultAuthKey
	}
	return host
}

// askHelper runs docker-credential-HELPER, and does not wait for it beyond the end of ctx.
func askHelper(ctx context.Context, helper, key string) (login, error) {
	program := "docker-credential-" + helper
	var entry types.AuthConfig
	done := make(chan error, 1)
	go func() {
		var err error
		entry, err = credentials.NewNativeStore(configfile.New(""), helper).Get(key)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return login{}, fmt.Errorf("%s: %w", program, err)
		}
		return loginOf(entry, program), nil
	case <-ctx.Done():
		return login{}, context.Cause(ctx)
	}
}

// loginOf returns no login for an empty entry, which Docker leaves for each login that a helper keeps.
func loginOf(entry types.AuthConfig, source string) login {
	config := authn.AuthConfig{
		Username:      entry.Username,
		Password:      entry.Password,
		IdentityToken: entry.IdentityToken,
		RegistryToken: entry.RegistryToken,
	}
	if config == (authn.AuthConfig{}) {
		return login{}
	}
	return login{AuthConfig: config, source: source}
}
