package registry

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

const (
	podmansFile = "run/containers/auth.json"
	lastingFile = ".config/containers/auth.json"
	dockersFile = ".docker/config.json"
)

// helperScript has a login for two servers, and names the user after the server that it was asked for.
const helperScript = `#!/bin/sh
case $(cat) in
r.test) echo '{"Username":"helped","Secret":"x"}' ;;
docker.io) echo '{"Username":"short","Secret":"x"}' ;;
https://index.docker.io/v1/) echo '{"Username":"long","Secret":"x"}' ;;
*) echo credentials not found in native keychain; exit 1 ;;
esac`

type files map[string]string

// expandLogins writes an entry with the user NAME for each <NAME>.
func expandLogins(text string) string {
	return regexp.MustCompile(`<\w+>`).ReplaceAllStringFunc(text, func(name string) string {
		return `{"auth":"` + base64.StdEncoding.EncodeToString([]byte(strings.Trim(name, "<>")+":x")) + `"}`
	})
}

// newHome holds the files and the helper "test". A name that starts with $ is a variable, in which ~ is the home.
func newHome(t *testing.T, contents files) {
	home := imagetest.NewHome(t)
	written := imagetest.Files{"bin/docker-credential-test": []byte(helperScript), "run/made": nil}
	for name, text := range contents {
		if variable, found := strings.CutPrefix(name, "$"); found {
			t.Setenv(variable, strings.ReplaceAll(expandLogins(text), "~", home))
		} else {
			written[name] = []byte(expandLogins(text))
		}
	}
	if err := os.Chmod(written.Write(home)+"/bin/docker-credential-test", 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", home+"/bin:"+os.Getenv("PATH"))
}

func wantUser(t *testing.T, repository, want string) {
	t.Helper()
	host, path, _ := strings.Cut(repository, "/")
	// The order of a map must not decide.
	for range 5 {
		if got, err := findLogin(t.Context(), host, path); err != nil || got.Username != want {
			t.Fatalf("%s: got %q and %v, want %q", repository, got.Username, err, want)
		}
	}
}

// containers-auth.json(5) gives the order of the files and of the keys. skopeo, which implements it, must agree.
func TestLoginsAreFoundAsPodmanFindsThem(t *testing.T) {
	const nested = `{"auths":{"r.test":<host>,"r.test/red":<red>,"r.test/red/db":<db>,"r.test/blue":<blue>}}`
	one := func(user string) string { return `{"auths":{"r.test":<` + user + `>}}` }
	for name, c := range map[string]struct {
		files            files
		repository, want string
	}{
		"a repository":           {files{podmansFile: nested}, "r.test/red/db", "db"},
		"a namespace":            {files{podmansFile: nested}, "r.test/red/deep/web", "red"},
		"only whole names":       {files{podmansFile: nested}, "r.test/reddish/web", "host"},
		"not another's login":    {files{podmansFile: `{"auths":{"r.test/red":<red>}}`}, "r.test/blue/web", ""},
		"not another port's":     {files{podmansFile: one("host")}, "r.test:5000/web", ""},
		"podman's Docker Hub":    {files{podmansFile: `{"auths":{"docker.io":<a>}}`}, "docker.io/library/redis", "a"},
		"a Docker Hub namespace": {files{podmansFile: `{"auths":{"docker.io/t":<t>,"docker.io":<a>}}`}, "docker.io/t/web", "t"},
		"Docker's Docker Hub":    {files{dockersFile: `{"auths":{"https://index.docker.io/v1/":<a>}}`}, "docker.io/t/web", "a"},
		"a URL":                  {files{dockersFile: `{"auths":{"https://r.test/v2/":<url>}}`}, "r.test/web", "url"},
		"a host before a URL":    {files{dockersFile: `{"auths":{"https://r.test":<url>,"r.test":<host>}}`}, "r.test/web", "host"},
		"the first file":         {files{podmansFile: one("a"), lastingFile: one("b"), dockersFile: one("c")}, "r.test/web", "a"},
		"the second file":        {files{podmansFile: `{}`, lastingFile: one("b"), dockersFile: one("c")}, "r.test/web", "b"},
		"the third file":         {files{lastingFile: `{"auths":{"o.test":<b>}}`, dockersFile: one("c")}, "r.test/web", "c"},
		"the oldest format":      {files{".dockercfg": `{"https://r.test/v1/":<old>}`}, "r.test/web", "old"},
		"an empty entry":         {files{podmansFile: `{"auths":{"r.test":{}}}`, dockersFile: one("c")}, "r.test/web", "c"},
		"XDG_CONFIG_HOME":        {files{"$XDG_CONFIG_HOME": "~/x", "x/containers/auth.json": one("x")}, "r.test/web", "x"},
		"DOCKER_CONFIG":          {files{"$DOCKER_CONFIG": "~/d", "d/config.json": one("d"), dockersFile: one("c")}, "r.test/web", "d"},
		"REGISTRY_AUTH_FILE":     {files{"$REGISTRY_AUTH_FILE": "~/f", "f": one("f"), podmansFile: one("a")}, "r.test/web", "f"},
		"a helper before auths":  {files{podmansFile: `{"credHelpers":{"r.test":"test"},"auths":{"r.test/red":<red>}}`}, "r.test/red/web", "helped"},
		"a helper for docker.io": {files{podmansFile: `{"credHelpers":{"docker.io":"test"}}`}, "docker.io/t/web", "short"},
	} {
		t.Run(name, func(t *testing.T) {
			newHome(t, c.files)
			wantUser(t, c.repository, c.want)
			podtest.Need(t, "skopeo")
			// It fails if it has no login.
			out, _ := exec.Command("skopeo", "login", "--get-login", c.repository).Output()
			if got := strings.TrimSpace(string(out)); got != c.want {
				t.Errorf("skopeo has %q, want %q", got, c.want)
			}
		})
	}
}

// These are from Docker's reference for `docker login` and its config.json, and podman lacks them.
func TestLoginsAreFoundAsDockerFindsThem(t *testing.T) {
	for name, c := range map[string]struct {
		files            files
		repository, want string
	}{
		"a store":                    {files{dockersFile: `{"credsStore":"test","auths":{"r.test":<stale>}}`}, "r.test/web", "helped"},
		"a store's Docker Hub":       {files{dockersFile: `{"credsStore":"test"}`}, "docker.io/t/web", "long"},
		"a store without the host":   {files{dockersFile: `{"credsStore":"test"}`}, "o.test/web", ""},
		"a helper before the store":  {files{dockersFile: `{"credsStore":"absent","credHelpers":{"r.test":"test"}}`}, "r.test/web", "helped"},
		"a helper for Docker Hub":    {files{dockersFile: `{"credHelpers":{"https://index.docker.io/v1/":"test"}}`}, "docker.io/t/web", "long"},
		"exempt from the store":      {files{dockersFile: `{"credsStore":"test","credHelpers":{"r.test":""},"auths":{"r.test":<own>}}`}, "r.test/web", "own"},
		"a URL without its scheme":   {files{dockersFile: `{"auths":{"r.test/v1/":<a>}}`}, "r.test/web", "a"},
		"an empty file":              {files{podmansFile: "\n", ".dockercfg": ""}, "r.test/web", ""},
		"DOCKER_AUTH_CONFIG":         {files{"$DOCKER_AUTH_CONFIG": `{"auths":{"r.test":<env>}}`, dockersFile: `{"credsStore":"test"}`}, "r.test/web", "env"},
		"DOCKER_CONFIG comes before": {files{"$DOCKER_CONFIG": "~", "config.json": `{"auths":{"r.test":<d>}}`, podmansFile: `{"auths":{"r.test":<a>}}`}, "r.test/web", "d"},
	} {
		t.Run(name, func(t *testing.T) {
			newHome(t, c.files)
			wantUser(t, c.repository, c.want)
		})
	}
}

func TestABadLoginFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"auths":`:                            podmansFile + ": unexpected EOF",
		`{"auths":{"r.test":{"auth":"!"}}}`:    podmansFile + ": illegal base64",
		`{"credHelpers":{"r.test":"missing"}}`: "docker-credential-missing: ",
	} {
		newHome(t, files{podmansFile: text})
		if _, err := findLogin(t.Context(), "r.test", "web"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// Root has no XDG_RUNTIME_DIR under sudo, and podman then keeps its logins under /run/containers.
func TestPodmansFileWithoutARuntimeDirectory(t *testing.T) {
	newHome(t, files{"$XDG_RUNTIME_DIR": ""})
	if got, want := loginFiles()[0], fmt.Sprintf("/run/containers/%d/auth.json", os.Geteuid()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDockerHubsLoginIsSoughtUnderItsOwnName(t *testing.T) {
	newHome(t, files{podmansFile: `{"auths":{"docker.io/library":<ann>}}`})
	ref, _ := Parse("redis")
	e := endpointsOf(ref, nil)[0]
	if err := e.prepare(t.Context(), time.Second, nil); err != nil || e.login.Username != "ann" {
		t.Errorf("got %+v, %v", e.login, err)
	}
}
