package registry

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"podinit/image"
	"podinit/internal/imagetest"
)

func (f *fixture) logInTo(server *imagetest.Server, entry string) {
	f.logins(`{"auths":{"` + server.Host + `":` + entry + `}}`)
}

const annsLogin = `{"username":"ann","password":"secret"}`

func plainHTTP() image.Registry { return image.Registry{PlainHTTP: true} }

// RFC 9110, 10.2.3: Retry-After is a number of seconds or a date, and 5.6.7 gives a date three forms.
func TestRetryAfterIsHonouredWithinReason(t *testing.T) {
	now := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		value, serversTime string
		want               time.Duration
	}{
		{"2", "", 2 * time.Second},
		{"9999999", "", longestRetryAfter},
		{"soon", "", 0},
		{"-1", "", 0},
		{"Tue, 01 Jan 2030 00:00:07 GMT", "", 7 * time.Second},
		{"Tuesday, 01-Jan-30 00:00:07 GMT", "", 7 * time.Second},
		{"Tue Jan  1 00:00:07 2030", "", 7 * time.Second},
		{"Mon, 31 Dec 2029 23:00:00 GMT", "", 0},
		{"Wed, 02 Jan 2030 00:00:00 GMT", "", longestRetryAfter},
		{"Mon, 31 Dec 2029 23:00:09 GMT", "Mon, 31 Dec 2029 23:00:00 GMT", 9 * time.Second},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.serversTime}}, now); got != c.want {
			t.Errorf("%s: got %v, want %v", c.value, got, c.want)
		}
	}
}

// RFC 6585, 4: any server that a pull meets may send 429 with Retry-After.
func TestRetryAfterIsHonouredAtEveryStep(t *testing.T) {
	for name, path := range map[string]string{"ping": "/v2/", "token": "/token", "manifest": "/v2/app/manifests/latest"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			server := imagetest.Serve(t, f.tags)
			f.logInTo(server, annsLogin)
			until := time.Now().Add(900 * time.Millisecond)
			server.Inject(imagetest.Either(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
				if r.URL.Path != path || time.Now().After(until) {
					return false
				}
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
				return true
			}, imagetest.Tokens))
			f.fetch(f.open(server.Host, plainHTTP()), "")
			if len(f.warnings) > 1 {
				t.Errorf("it came back too soon: %q", f.warnings)
			}
		})
	}
}

// RFC 9113, 6.7: only a PING tells whether a quiet HTTP/2 connection still works.
func TestARetryLeavesASilentConnection(t *testing.T) {
	for name, serve := range map[string]func(testing.TB, imagetest.Tags) *imagetest.Server{
		"HTTP 1.1": imagetest.ServeTLS,
		"HTTP 2":   imagetest.ServeHTTP2,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			server := serve(t, f.tags)
			relay := imagetest.NewRelay(t, server)
			server.Inject(imagetest.At("/blobs/", times(1, func(http.ResponseWriter, *http.Request, []byte) bool {
				relay.Lose()
				return false
			})))
			r := f.open(relay.Host, image.Registry{CAFile: caFile(t, server)})
			r.timeout = 500 * time.Millisecond
			f.fetch(r, "")
			if len(f.warnings) == 0 || relay.Connections() < 2 {
				t.Errorf("%d connections and the warnings %q", relay.Connections(), f.warnings)
			}
		})
	}
}

// RFC 9113, 6.4: a server may reset one stream, as a proxy does whose upstream has gone.
func TestAResetStreamIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	server := imagetest.ServeHTTP2(t, f.tags)
	server.Inject(imagetest.At("/blobs/", times(2, hangUp)))
	f.fetch(f.open(server.Host, image.Registry{CAFile: caFile(t, server)}), "")
}

// containerd's resolver never asks for /v2/, so registries that answer it oddly work on a node.
func TestTheChallengeOfARepositoryCounts(t *testing.T) {
	for name, code := range map[string]int{"open": 200, "forbidden": 403, "missing": 404} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			server := imagetest.Serve(t, f.tags)
			server.Inject(imagetest.Either(func(w http.ResponseWriter, r *http.Request, content []byte) bool {
				return r.URL.Path == "/v2/" && status(code)(w, r, content)
			}, imagetest.Tokens))
			f.fetch(f.open(server.Host, plainHTTP()), "log in with")
			f.logInTo(server, annsLogin)
			f.fetch(f.open(server.Host, plainHTTP()), "")
			if count := server.Count("/token"); count != 2 {
				t.Errorf("two pulls asked for %d tokens", count)
			}
		})
	}
}

// The distribution specification forbids a client to pass its authorization on to another host.
func TestStorageThatAsksForALoginGetsNone(t *testing.T) {
	f := newFixture(t)
	server, storage := imagetest.Serve(t, f.tags), imagetest.Serve(t, f.tags)
	f.logInTo(server, annsLogin)
	server.Inject(redirectTo(storage))
	storage.Inject(func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		if got := r.Header.Get("Authorization"); got != "" {
			t.Errorf("the storage was sent %q", got)
		}
		return imagetest.Tokens(w, r, content)
	})
	f.fetch(f.open(server.Host, plainHTTP()), "401 unauthorized")
}

// Docker's config.json may hold a password, an OAuth 2 refresh token, or the bearer token itself.
func TestEachKindOfLogin(t *testing.T) {
	f := newFixture(t)
	server := imagetest.Serve(t, f.tags)
	server.Inject(imagetest.Tokens)
	for _, entry := range []string{annsLogin, `{"identitytoken":"refresh"}`, `{"registrytoken":"granted"}`} {
		f.logInTo(server, entry)
		f.fetch(f.open(server.Host, plainHTTP()), "")
	}
	f.logInTo(server, `{"username":"ann","password":"wrong"}`)
	f.fetch(f.open(server.Host, plainHTTP()), "which came from "+os.Getenv("DOCKER_CONFIG")+"/config.json")
}

func TestAHelperMayTakeLongerThanAServer(t *testing.T) {
	f := newFixture(t)
	server := imagetest.Serve(t, f.tags)
	server.Inject(imagetest.Tokens)
	newHome(t, files{
		dockersFile:                  `{"credsStore":"test"}`,
		"bin/docker-credential-test": "#!/bin/sh\nsleep 1; echo '{\"Username\":\"ann\",\"Secret\":\"secret\"}'",
	})
	r := f.open(server.Host, plainHTTP())
	r.timeout = 800 * time.Millisecond
	f.fetch(r, "")
}

// The distribution specification, "Warnings": a client should show them, and may drop repeats.
func TestARegistrysWarningsAreShownOnce(t *testing.T) {
	f := newFixture(t)
	server := imagetest.Serve(t, f.tags)
	server.Inject(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if agent := r.UserAgent(); !strings.HasPrefix(agent, "podinit ") {
			t.Errorf("the user agent is %q", agent)
		}
		w.Header()["Warning"] = []string{`299 - "this \"app\" has moved"`, `110 cache "stale"`, `299 - "\x1b[2J"`}
		return false
	})
	f.fetch(f.open(server.Host, plainHTTP()), "")
	want := server.Host + `: this "app" has moved` + "\n" + server.Host + `: "\x1b[2J"`
	if got := strings.Join(f.warnings, "\n"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The distribution specification, "Registry Proxying": ns names the registry that a proxy stands in for.
func TestAMirrorIsToldTheRegistryAndSoonLeft(t *testing.T) {
	f := newFixture(t)
	mirror, origin := imagetest.Serve(t, f.tags), imagetest.Serve(t, f.tags)
	mirror.Inject(imagetest.At("/manifests/", status(http.StatusBadGateway)))
	settings := image.Registry{PlainHTTP: true, Mirrors: []*url.URL{{Scheme: "http", Host: mirror.Host}}}
	f.fetch(f.open(origin.Host, settings), "")
	if told := mirror.Count("/latest?ns=" + url.QueryEscape(origin.Host)); told != mirrorAttempts {
		t.Errorf("the mirror was told %d times", told)
	}
	if origin.Count("ns=") != 0 {
		t.Error("the registry itself was taken for a proxy")
	}
}
