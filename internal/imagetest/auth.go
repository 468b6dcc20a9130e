package imagetest

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

// SetHome points every place in which logins are sought into one directory, so that a test sees none of its user's.
func SetHome(dir string, setenv func(name, value string)) {
	setenv("HOME", dir)
	setenv("XDG_RUNTIME_DIR", dir+"/run")
	for _, name := range []string{"XDG_CONFIG_HOME", "DOCKER_CONFIG", "DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE"} {
		// setenv is for a test to restore it. It must not be left empty: docker-registry reads REGISTRY_* as settings.
		setenv(name, "")
		must(os.Unsetenv(name))
	}
}

// NewHome gives one test an empty directory as SetHome does, and returns it.
func NewHome(t testing.TB) string {
	dir := t.TempDir()
	SetHome(dir, t.Setenv)
	return dir
}

// Tokens guards a server with Docker's token protocol, and serves the tokens at /token. It gives one for the password
// "secret", or for the refresh token "refresh" by OAuth 2.
func Tokens(w http.ResponseWriter, r *http.Request, _ []byte) bool {
	_, password, _ := r.BasicAuth()
	switch {
	case r.Header.Get("Authorization") == "Bearer granted":
		return false
	case r.URL.Path != "/token":
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case password == "secret":
		_, _ = fmt.Fprint(w, `{"token":"granted"}`)
	case r.PostFormValue("refresh_token") == "refresh":
		_, _ = fmt.Fprint(w, `{"access_token":"granted"}`)
	default:
		w.WriteHeader(http.StatusUnauthorized)
	}
	return true
}

// Either gives a request to each fault in turn, until one answers it.
func Either(faults ...Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		for _, fault := range faults {
			if fault(w, r, content) {
				return true
			}
		}
		return false
	}
}

// QuotaSpent answers as Docker Hub does once a client has had its pulls, which are its GETs of manifests.
func QuotaSpent(w http.ResponseWriter, r *http.Request, _ []byte) bool {
	if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/manifests/") {
		return false
	}
	http.Error(w, `{"errors":[{"code":"TOOMANYREQUESTS","message":"no pulls are left"}]}`, http.StatusTooManyRequests)
	return true
}
